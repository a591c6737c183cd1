"""Sonnet modules. Their tensors are `[batch, time, agent, ...]`, with `time` 1 while acting."""
