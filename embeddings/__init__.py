"""Subgraphs as vectors, near each other when the same recipes are fast on both."""
