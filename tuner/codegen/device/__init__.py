"""Kernels in CUDA C++ or OpenCL C, and the C that launches them."""
