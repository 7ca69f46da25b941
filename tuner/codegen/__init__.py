"""Code generation: from the loop IR to C with OpenMP."""
