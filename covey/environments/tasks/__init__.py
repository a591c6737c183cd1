"""The built-in tasks, each written in NumPy over many copies at once."""
