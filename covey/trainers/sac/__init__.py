"""Soft actor-critic, for independent agents and for teams."""
