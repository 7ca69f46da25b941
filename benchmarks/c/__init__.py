"""C programs through `tune cc`, against gcc and against clang with Polly."""
