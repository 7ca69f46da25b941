"""The benchmark behind `scripts/bench.py --target cuda|opencl`."""
