"""Mapping loops to the blocks and threads of a GPU. `kernels.py` says what a kernel is."""
