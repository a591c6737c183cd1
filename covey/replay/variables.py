"""Carries the trainer's weights and counters to other nodes, through a Reverb table."""

import itertools
from collections.abc import Sequence

import numpy as np
import reverb
from acme import core

from covey.replay import latest

NAMES = ("counters", "policy")


def publish(client: reverb.Client, table: str, values: Sequence[Sequence[np.ndarray]]) -> None:
    """Takes `get_variables(NAMES)`. It is one item, so no reader mixes two updates."""
    lengths = np.array([len(arrays) for arrays in values])
    latest.put(client, table, [lengths, *itertools.chain.from_iterable(values)])


class PublishedVariables(core.VariableSource):
    """Serves what was last published to a table."""

    def __init__(self, client: reverb.Client, table: str) -> None:
        self._client, self._table = client, table

    def get_variables(self, names: Sequence[str]) -> list[list[np.ndarray]]:
        lengths, *arrays = latest.get(self._client, self._table)
        remaining = iter(arrays)
        served = {
            name: list(itertools.islice(remaining, length))
            for name, length in zip(NAMES, lengths.tolist(), strict=True)
        }
        return [served[name] for name in names]
