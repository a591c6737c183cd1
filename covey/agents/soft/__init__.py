"""The settings and the builders of the attention family."""
