"""Vector loops, spelt with the vector extensions that gcc and clang share."""
