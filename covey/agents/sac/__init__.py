"""The settings and the builder behind soft actor-critic with ReF-ER."""
