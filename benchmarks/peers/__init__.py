"""Covey beside other tools. Each `with_*` module is a program for its tool's own Python."""
