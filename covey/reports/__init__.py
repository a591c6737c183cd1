"""Compares finished or unfinished runs: statistics, figures, and the files that hold them."""
