"""Gradients of NumPy functions: the calls that users make, and planning within a memory limit."""
