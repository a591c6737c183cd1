"""What it takes to play an outside environment's episodes again, up to where they stand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covey.types import ByGroup

_MOST_STEPS = 100_000  # An episode that may never end must not fill the memory.


class EpisodeUnderWay(NamedTuple):
    """Its number, its `[time, agent, ...]` actions, and a checksum of the view that they led to."""

    episode: int
    actions: ByGroup
    checksum: int


class TakenActions:
    """Those of each copy's present episode."""

    def __init__(self, num_copies: int) -> None:
        self._taken: list[list[ByGroup]] = [[] for _ in range(num_copies)]

    def add(self, actions: ByGroup, copies: Sequence[int], over: np.ndarray) -> None:
        """Takes `[batch, agent, ...]` actions, which only `copies` took, and a bool `[batch]`."""
        for copy in copies:
            if over[copy] or len(self._taken[copy]) == _MOST_STEPS:
                self._taken[copy] = []
            else:
                self._taken[copy].append({name: np.array(x[copy]) for name, x in actions.items()})

    def stacked(self, copy: int) -> ByGroup:
        """Returns `[time, agent, ...]`, or no groups before the first step."""
        taken = self._taken[copy]
        return {name: np.stack([x[name] for x in taken]) for name in (taken[0] if taken else ())}
