"""How long planning takes, and how well plans are ranked."""
