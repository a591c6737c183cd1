"""Scoring policies, and using snapshots."""
