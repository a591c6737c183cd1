"""The networks of the Q-learning agents."""
