"""Running kernels on CUDA and OpenCL devices."""
