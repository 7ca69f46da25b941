"""Tuned functions as C files, and as a wheel that needs neither a compiler nor this package."""
