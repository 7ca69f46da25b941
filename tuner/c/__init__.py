"""C loop nests: found by libclang, tuned like any function, and swapped in by `tune cc`."""
