"""Writes a snapshot as a file that runs without TensorFlow."""
