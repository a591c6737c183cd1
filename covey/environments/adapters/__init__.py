"""Brings PettingZoo, Gymnasium and dm_env environments to the batched interface."""
