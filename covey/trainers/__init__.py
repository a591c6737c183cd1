"""One trainer for each family of agents, and the machinery that they share."""
