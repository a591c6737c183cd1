"""Searching players for PettingZoo's board games. Each picks at random among its best moves."""

import functools
import random
from typing import Any

import numpy as np

_RANDOM = random.Random(0)
_LINES = (0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)
_ROWS, _COLUMNS = 6, 7


def perfect(observation: Any, info: Any) -> int:
    """Plays tic-tac-toe without a mistake."""
    planes = observation["observation"].reshape(9, 2)
    own, other = (frozenset(np.flatnonzero(x).tolist()) for x in planes.T)
    return _best({x: -_value(other, own | {x}) for x in np.flatnonzero(info["action_mask"])})


def two_plies(observation: Any, info: Any) -> int:
    """Plays connect four: it wins if it can, and else leaves the other no win if it can."""
    planes = observation["observation"]
    own, other = ({*zip(*np.nonzero(planes[..., x]), strict=True)} for x in range(2))
    values = {}
    for column in np.flatnonzero(info["action_mask"]):
        after = own | {cell := _drop(own | other, column)}
        replies = (_drop(after | other, x) for x in range(_COLUMNS))
        loses = any(x[0] >= 0 and _connects(other, x) for x in replies)
        values[column] = 1 if _connects(own, cell) else -loses
    return _best(values)


def _best(values: dict[Any, int]) -> int:
    return int(_RANDOM.choice([x for x in values if values[x] == max(values.values())]))


@functools.cache
def _value(own: frozenset[int], other: frozenset[int]) -> int:
    """Of a position of tic-tac-toe, for the player on turn."""
    if any(other.issuperset(line) for line in _LINES):
        return -1
    free = {*range(9)} - own - other
    return max((-_value(other, own | {x}) for x in free), default=0)


def _drop(taken: set[tuple[int, int]], column: int) -> tuple[int, int]:
    """Row 0 is the top one, and a full column gives -1."""
    return _ROWS - 1 - sum(x == column for _, x in taken), column


def _connects(stones: set[tuple[int, int]], cell: tuple[int, int]) -> bool:
    def run(down: int, right: int) -> int:
        reach = ((cell[0] + n * down, cell[1] + n * right) for n in range(1, 5))
        return next((n for n, x in enumerate(reach) if x not in stones), 4)

    return any(run(*x) + run(-x[0], -x[1]) >= 3 for x in ((0, 1), (1, 0), (1, 1), (1, -1)))
