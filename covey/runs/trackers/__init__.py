"""Weights & Biases and MLflow. A process of its own copies a run's files to either."""
