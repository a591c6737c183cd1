"""What a step can say besides rewards: the keys of `Step.extras`, and how `info` fills them."""

import collections
import math
import numbers
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tree

from covey.environments.conversion import Seat
from covey.specs import TeamSpec
from covey.types import ByGroup, Nest

COSTS = "costs"  # By name, float32 `[batch]`: what the team incurred in this step.
TALLIES = "tallies"  # By name, float32 `[batch]`: counts that are summed over an episode.
CELLS = "cells"  # By group, int64 `[batch, agent]`: where each agent has got to, or `NO_CELL`.
LABELS = "labels"  # By name and group, `[batch, agent]`: the classes that go with `Step.view`.
NO_CELL = NO_LABEL = -1

COST_KEY, CELL_KEY, LABEL_KEY = "cost", "cell", "label"  # In an agent's `info`.


class InfoReader:
    """Gathers one step's signals from the infos of all the copies."""

    def __init__(self, spec: TeamSpec, num_copies: int) -> None:
        self._spec, self._num_copies = spec, num_copies
        self._costs: dict[str, dict[int, list[float]]] = collections.defaultdict(dict)
        self._cells: list[tuple[Seat, int, int]] = []
        self._labels: dict[str, ByGroup] = {}

    def read(self, copy: int, seat: Seat, info: Any) -> None:
        """Takes the info of an agent that has just acted."""
        if not isinstance(info, Mapping):
            return
        if COST_KEY in info:
            for name, cost in _named_numbers(COST_KEY, info[COST_KEY]):
                self._costs[name].setdefault(copy, []).append(cost)
        if CELL_KEY in info:
            self._cells.append((seat, copy, cell_number(info[CELL_KEY])))

    def read_labels(self, copy: int, seat: Seat, info: Any) -> None:
        """Takes the info that came with the observation that an agent is about to act on."""
        if not isinstance(info, Mapping) or LABEL_KEY not in info:
            return
        for name, label in _named_numbers(LABEL_KEY, info[LABEL_KEY]):
            if name not in self._labels:
                self._labels[name] = self._spec.per_agent(self._num_copies, fill=float(NO_LABEL))
            self._labels[name][seat.group_name][copy, seat.column] = label

    def extras(self) -> dict[str, Nest]:
        """A team's cost is the mean over the agents that report it."""
        extras: dict[str, Nest] = {LABELS: self._labels} if self._labels else {}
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


def _named_numbers(key: str, value: Any) -> Iterator[tuple[str, float]]:
    """None is NaN in a label. It skips all else that is no number: the key may have other uses."""
    if isinstance(value, np.ndarray) and value.size > 1:
        value = value.tolist()
    if isinstance(value, list | tuple):
        value = {f"{key}_{index}": part for index, part in enumerate(value)}
    for name, part in value.items() if isinstance(value, Mapping) else [(key, value)]:
        number = (
            part.item() if isinstance(part, np.ndarray | np.generic) and part.size == 1 else part
        )
        if number is None and key == LABEL_KEY:
            number = math.nan
        if isinstance(number, numbers.Real):
            yield str(name), float(number)
