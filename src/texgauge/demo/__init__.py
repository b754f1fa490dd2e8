"""A tour of the main jobs, on built-in images."""
