"""What a step can say besides rewards: the keys of `Step.extras`, and how `info` fills them."""

import collections
import numbers
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tree

from covey.environments.conversion import Seat
from covey.specs import TeamSpec
from covey.types import Nest

COSTS = "costs"  # By name, float32 `[batch]`: what the team incurred in this step.
TALLIES = "tallies"  # By name, float32 `[batch]`: counts that are summed over an episode.
CELLS = "cells"  # By group, int64 `[batch, agent]`: where each agent has got to, or `NO_CELL`.
NO_CELL = -1

COST_KEY, CELL_KEY = "cost", "cell"  # In an agent's `info`.


class InfoReader:
    """Gathers one step's signals from the infos of all the copies."""

    def __init__(self, spec: TeamSpec, num_copies: int) -> None:
        self._spec, self._num_copies = spec, num_copies
        self._costs: dict[str, dict[int, list[float]]] = collections.defaultdict(dict)
        self._cells: list[tuple[Seat, int, int]] = []

    def read(self, copy: int, seat: Seat, info: Any) -> None:
        """Takes the info of an agent that has just acted."""
        if not isinstance(info, Mapping):
            return
        if COST_KEY in info:
            for name, cost in _named_costs(info[COST_KEY]):
                self._costs[name].setdefault(copy, []).append(cost)
        if CELL_KEY in info:
            self._cells.append((seat, copy, cell_number(info[CELL_KEY])))

    def extras(self) -> dict[str, Nest]:
        """A team's cost is the mean over the agents that report it."""
        extras: dict[str, Nest] = {}
        for name, reports in self._costs.items():
            team = extras.setdefault(COSTS, {})[name] = np.zeros(self._num_copies, np.float32)
            for copy, costs in reports.items():
                team[copy] = sum(costs) / len(costs)
        if self._cells:
            extras[CELLS] = self._spec.per_agent(self._num_copies, fill=np.int64(NO_CELL))
            for seat, copy, cell in self._cells:
                extras[CELLS][seat.group_name][copy, seat.column] = cell
        return extras


def cell_number(cell: Any) -> int:
    """Numbers a cell alike in every process, whether it comes as a tuple, a list or an array."""
    if cell is None:
        return NO_CELL
    parts = [part for leaf in tree.flatten(cell) for part in np.ravel(leaf).tolist()]
    parts = [int(x) if isinstance(x, float) and x.is_integer() else x for x in parts]
    if len(parts) == 1 and isinstance(parts[0], int) and 0 <= parts[0] < 2**63:
        return int(parts[0])
    return zlib.crc32(ascii(parts).encode())


def _named_costs(value: Any) -> Iterator[tuple[str, float]]:
    """Skips what is no number: an environment may use the key for something else."""
    if isinstance(value, np.ndarray) and value.size > 1:
        value = value.tolist()
    if isinstance(value, list | tuple):
        value = {f"{COST_KEY}_{index}": cost for index, cost in enumerate(value)}
    for name, cost in value.items() if isinstance(value, Mapping) else [(COST_KEY, value)]:
        number = (
            cost.item() if isinstance(cost, np.ndarray | np.generic) and cost.size == 1 else cost
        )
        if isinstance(number, numbers.Real):
            yield str(name), float(number)
