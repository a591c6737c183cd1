"""The settings and the builders of the on-policy family."""
