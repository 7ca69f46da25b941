"""What was done, for people: the accounts of tunings, `tune show` and `tune report`."""
