"""Q-learning, with or without a mixer of the agents' utilities."""
