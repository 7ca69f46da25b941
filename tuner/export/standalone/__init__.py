"""What replaces the compiler and the cache in a wheel. See `tuner.export.vendoring`."""
