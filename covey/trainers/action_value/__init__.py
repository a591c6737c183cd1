"""Policies that climb a critic of actions from replay: what the DPG family and SAC share."""
