"""Tasks for the benchmark of defaults that no library offers under their name."""
