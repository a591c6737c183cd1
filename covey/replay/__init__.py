"""Reverb tables, adders, datasets, and the transport of reports between nodes."""
