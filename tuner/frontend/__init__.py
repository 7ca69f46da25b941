"""The Python front end: an abstract interpreter that turns a function into the array IR."""
