"""Holds an AEC game to its claim that a cycle can be played as one step."""

from __future__ import annotations

import collections
import copy
import zlib
from typing import Any

import numpy as np
from pettingzoo import AECEnv
from pettingzoo.utils.wrappers import BaseWrapper

from covey import nests
from covey.environments.conversion import MASK_KEY, find_mask
from covey.errors import UsageError

# An observation may hold fresh noise, which would all but surely show in so many looks.
_SECOND_LOOKS = 8
_CHANGES_TO_REFUSE = 24


class TurnGuard(BaseWrapper):
    """Sits inside PettingZoo's conversion, and stops it before a move on a stale observation.

    The conversion calls `observe` at the start of a cycle, and `last` before each move.
    """

    def __init__(self, env: AECEnv, masks_only: bool) -> None:
        super().__init__(env)
        self._masks_only = masks_only
        self._shown: dict[Any, tuple[Any, Any]] = {}
        self._changes = 0
        self._kinds_of_change: dict[Any, set[int]] = collections.defaultdict(set)

    def observe(self, agent: Any) -> Any:
        observation = self.env.observe(agent)
        mask = find_mask(observation, self.env.infos.get(agent))
        self._shown[agent] = None if self._masks_only else _flat(observation), copy.deepcopy(mask)
        return observation

    def last(self, observe: bool = True) -> tuple[Any, ...]:
        result = observation, _, terminated, truncated, info = self.env.last(observe)
        agent = self.env.agent_selection
        if agent in self._shown and not (terminated or truncated):
            shown, mask = self._shown[agent]
            if (now := find_mask(observation, info)) is not None:
                legal = _flat(now)
                if _differ(np.ones_like(legal) if mask is None else _flat(mask), legal):
                    raise self._refusal(agent, MASK_KEY)
            if not self._masks_only:
                self._compare(agent, shown, _flat(observation))
        return result

    def _compare(self, agent: Any, shown: np.ndarray, now: np.ndarray) -> None:
        """A change that is always the same, such as a flag for whose turn it is, tells nothing."""
        kinds = self._kinds_of_change[agent]
        if shown.shape != now.shape or not _differ(shown, now):
            kinds.add(0)
            return
        if len(kinds) < 2:
            kinds.add(zlib.crc32(np.round(now - shown, 4).tobytes()))
        if len(kinds) < 2:
            return
        if any(_differ(now, _flat(self.env.observe(agent))) for _ in range(_SECOND_LOOKS)):
            self._masks_only = True
            return
        self._changes += 1
        if self._changes >= _CHANGES_TO_REFUSE:
            raise self._refusal(agent, "observation")

    def _refusal(self, agent: Any, what: str) -> UsageError:
        return UsageError(
            f"{type(self.unwrapped).__name__} is a turn-based game, though its metadata says "
            f"is_parallelizable: an earlier move of the same cycle changed the {what} of "
            f"{str(agent)!r}. Set that to False, and its players take turns."
        )


def _flat(nest: Any) -> np.ndarray:
    """Returns a new `[size]` array of the numbers in `nest`."""
    arrays = (np.ravel(leaf) for leaf in nests.leaves(nest))
    return np.concatenate([np.zeros(0, np.float32), *(x for x in arrays if x.dtype.kind in "biuf")])


def _differ(first: np.ndarray, second: np.ndarray) -> bool:
    return not np.array_equal(first, second, equal_nan=True)
