"""Counting visits and choosing heads: the parts of Multi-Explore that need no network."""
