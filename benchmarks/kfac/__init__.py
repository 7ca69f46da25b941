"""K-FAC against SGD and Adam."""
