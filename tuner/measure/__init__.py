"""Running candidates safely, checking their outputs and timing them. See docs/tuning.md."""
