"""Reverse-mode differentiation of the array IR."""
