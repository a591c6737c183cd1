"""What a step can say besides rewards: the keys of `Step.extras`, and how `info` fills them."""

from __future__ import annotations

import collections
import enum
import functools
import math
import numbers
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from covey import nests
from covey.environments.conversion import MASK_KEY, Seat
from covey.specs import TeamSpec
from covey.types import ByGroup, Nest

COSTS = "costs"  # By name, float32 `[batch]`: what the team incurred in this step.
TALLIES = "tallies"  # By name, float32 `[batch]`: counts that are summed over an episode.
CELLS = "cells"  # By group, int64 `[batch, agent]`: where each agent has got to, or `NO_CELL`.
LABELS = "labels"  # By name and group, `[batch, agent]`: the classes that go with `Step.view`.
# By name and group, float64 `[batch, agent]`: the other numbers in `info`, or NaN where there is
# none. One that is no agent's is `[batch, 1]`, under `WHOLE_TEAM`.
INFO = "info"
FROZEN = "frozen"  # By frozen group, its reward and whether it acted, each `[batch, agent]`.
SIDES = "sides"  # Where there are opponents: by side, the `[batch]` mean of its agents' rewards.
NO_CELL = NO_LABEL = -1
WHOLE_TEAM = "(team)"  # No group can have this name.

COST_KEY, CELL_KEY, LABEL_KEY = "cost", "cell", "label"  # In an agent's `info`.

_NOT_NUMBERS = frozenset([COST_KEY, CELL_KEY, LABEL_KEY, MASK_KEY])
# Keys of `infos` that say no more than "the team's", so that its numbers go by their own names.
_TEAM_KEYS = frozenset(["all", "common", "env", "global", "shared", "team"])
_UNREPORTED = {COSTS: 0, TALLIES: 0, INFO: math.nan, CELLS: NO_CELL, LABELS: NO_LABEL}


class _Reporter(enum.IntEnum):
    """The first of these to report a cost gives it. An absent agent's info may be out of date."""

    TEAM = enum.auto()
    ACTING_AGENT = enum.auto()
    ABSENT_AGENT = enum.auto()


class InfoReader:
    """Gathers one step's signals from the infos of all the copies."""

    def __init__(self, spec: TeamSpec, num_copies: int) -> None:
        self._spec, self._num_copies = spec, num_copies
        self._numbers: dict[str, ByGroup] = collections.defaultdict(dict)
        # By name and copy, and then by who reports it.
        self._costs: dict[tuple[str, int], dict[_Reporter, list[float]]] = {}
        self._cells: list[tuple[Seat, int, int]] = []
        self._labels: dict[str, ByGroup] = {}

    def read(self, copy: int, seat: Seat, info: Any, acted: bool) -> None:
        """Takes an agent's info after a step."""
        if not isinstance(info, Mapping):
            return
        for name, number in _other_numbers(info):
            if seat.group_name not in (by_group := self._numbers[name]):
                by_group |= self._spec.per_agent(self._num_copies, fill=math.nan)
            by_group[seat.group_name][copy, seat.column] = number
        self._read_costs(copy, info, _Reporter.ACTING_AGENT if acted else _Reporter.ABSENT_AGENT)
        if acted and CELL_KEY in info:
            self._cells.append((seat, copy, cell_number(info[CELL_KEY])))

    def read_team(self, copy: int, key: str, entry: Any) -> None:
        """Takes an entry of a step's infos whose key is no agent's."""
        unwrapped = isinstance(entry, Mapping) and key.strip("_").lower() in _TEAM_KEYS
        info = entry if unwrapped else {key: entry}
        for name, number in _other_numbers(info):
            if WHOLE_TEAM not in (by_group := self._numbers[name]):
                by_group[WHOLE_TEAM] = np.full((self._num_copies, 1), math.nan)
            by_group[WHOLE_TEAM][copy] = number
        self._read_costs(copy, info, _Reporter.TEAM)

    def read_labels(self, copy: int, seat: Seat, info: Any) -> None:
        """Takes the info that came with the observation that an agent is about to act on."""
        if not isinstance(info, Mapping) or LABEL_KEY not in info:
            return
        for name, label in _named_numbers(LABEL_KEY, info[LABEL_KEY]):
            if name not in self._labels:
                self._labels[name] = self._spec.per_agent(self._num_copies, fill=float(NO_LABEL))
            self._labels[name][seat.group_name][copy, seat.column] = label

    def extras(self) -> dict[str, Nest]:
        """A cost that several agents report is their mean."""
        extras: dict[str, Nest] = {LABELS: self._labels} if self._labels else {}
        if self._numbers:
            extras[INFO] = dict(self._numbers)
        for (name, copy), reports in self._costs.items():
            if name not in (costs := extras.setdefault(COSTS, {})):
                costs[name] = np.zeros(self._num_copies, np.float32)
            values = reports[min(reports)]
            costs[name][copy] = sum(values) / len(values)
        if self._cells:
            extras[CELLS] = self._spec.per_agent(self._num_copies, fill=np.int64(NO_CELL))
            for seat, copy, cell in self._cells:
                extras[CELLS][seat.group_name][copy, seat.column] = cell
        return extras

    def _read_costs(self, copy: int, info: Mapping[Any, Any], reporter: _Reporter) -> None:
        if COST_KEY in info:
            for name, cost in _named_numbers(COST_KEY, info[COST_KEY]):
                self._costs.setdefault((name, copy), {}).setdefault(reporter, []).append(cost)


def joined(parts: Sequence[dict[str, Nest]], sizes: Sequence[int]) -> dict[str, Nest]:
    """Joins the extras of batches of `sizes` copies, of which some may lack what others have."""
    extras: dict[str, Nest] = {}
    ends = np.cumsum(sizes)
    for part, size, end in zip(parts, sizes, ends):
        for (*folders, leaf), values in nests.leaves_with_path(part):
            holder = functools.reduce(lambda found, key: found.setdefault(key, {}), folders, extras)
            if leaf not in holder:
                shape = ends[-1], *values.shape[1:]
                holder[leaf] = np.full(shape, _UNREPORTED[folders[0]], values.dtype)
            holder[leaf][end - size : end] = values
    return extras


def cell_number(cell: Any) -> int:
    """Numbers a cell alike in every process, whether it comes as a tuple, a list or an array."""
    if cell is None:
        return NO_CELL
    parts = [part for leaf in nests.leaves(cell) for part in np.ravel(leaf).tolist()]
    parts = [int(x) if isinstance(x, float) and x.is_integer() else x for x in parts]
    if len(parts) == 1 and isinstance(parts[0], int) and 0 <= parts[0] < 2**63:
        return int(parts[0])
    return zlib.crc32(ascii(parts).encode())


def _other_numbers(info: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """Yields the single numbers and flags that float32 holds, also from dicts one level down."""
    for key, value in info.items():
        if key in _NOT_NUMBERS and not prefix:
            continue
        number = _plain(value)
        if isinstance(number, (int, float)):
            if abs(number) < 1e38:
                yield f"{prefix}{key}", float(number)
        elif isinstance(value, Mapping) and not prefix:
            yield from _other_numbers(value, f"{key}/")


def _plain(value: Any) -> Any:
    return (
        value.item() if isinstance(value, (np.ndarray, np.generic)) and value.size == 1 else value
    )


def _named_numbers(key: str, value: Any) -> Iterator[tuple[str, float]]:
    """None is NaN in a label. It skips all else that is no number: the key may have other uses."""
    if isinstance(value, np.ndarray) and value.size > 1:
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        value = {f"{key}_{index}": part for index, part in enumerate(value)}
    for name, part in value.items() if isinstance(value, Mapping) else [(key, value)]:
        number = _plain(part)
        if number is None and key == LABEL_KEY:
            number = math.nan
        if isinstance(number, numbers.Real):
            yield str(name), float(number)
