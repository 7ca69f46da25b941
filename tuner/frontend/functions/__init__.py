"""The library functions that can be compiled, each a row of `table`."""
