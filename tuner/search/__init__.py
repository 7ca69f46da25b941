"""Choosing recipes: from the database, from neighbours, or by search. See docs/tuning.md."""
