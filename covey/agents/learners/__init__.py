"""Several agents as one, each for groups of its own. To each, the others are the environment."""
