"""The arithmetic of prioritised replay. Schaul et al., "Prioritized Experience Replay".

An item of a table is a block of rows, and has one key and one priority.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covey.errors import NonFiniteError
from covey.types import Array

NEWEST = 1.0  # The priority of a new or a restored item. No other is above it.

_SHARE_OF_LARGEST = 0.9  # Kapturowski et al., "Recurrent Experience Replay" (R2D2).
_LEAST = 1e-6  # An item of priority 0 would never be drawn again.


class Sampled(NamedTuple):
    """What a prioritised table adds to its batches, under `SAMPLED`. Both are `[updates, batch]`.

    Attributes:
        key: uint64, of each row's item.
        probability: that of drawing this item.
    """

    key: Array
    probability: Array


class RowErrors(NamedTuple):
    """Each row's unweighted |δ|, over its real steps and present agents. All are `[..., batch]`."""

    largest: Array
    total: Array
    count: Array


def importance_weights(probability: np.ndarray, exponent: float) -> np.ndarray:
    """Returns float32 `[..., batch]` w ∝ P^-β, of which the largest of a batch is 1."""
    return ((probability.min(axis=-1, keepdims=True) / probability) ** exponent).astype(np.float32)


def priorities_of(key: np.ndarray, errors: RowErrors) -> tuple[np.ndarray, np.ndarray]:
    """Returns each distinct `[item]` key and its priority. All arguments have one shape.

    An item of which no error counted takes the mean of the others. Without any, none is returned.
    """
    keys, item = np.unique(key.ravel(), return_inverse=True)
    largest = np.zeros(len(keys))
    np.maximum.at(largest, item, errors.largest.ravel())
    total, count = (np.bincount(item, x.ravel()) for x in (errors.total, errors.count))
    mean = total / np.maximum(count, 1)
    priorities = _SHARE_OF_LARGEST * largest + (1 - _SHARE_OF_LARGEST) * mean
    if not count.any():
        return keys[:0], priorities[:0]
    return keys, np.where(count > 0, priorities, priorities[count > 0].mean())


class Prioritiser:
    """Stores priorities as shares of the largest yet, which writers so need not be told."""

    def __init__(
        self, store: Callable[[np.ndarray, np.ndarray], None], initial_exponent: float
    ) -> None:
        """`store` takes `[item]` keys and priorities. β rises from `initial_exponent` to 1."""
        self._store, self._initial_exponent = store, initial_exponent
        self._largest = 0.0

    def weights(self, sampled: Sampled, progress: float) -> np.ndarray:
        """Returns `[updates, batch]`, once that fraction of the run is done."""
        exponent = self._initial_exponent + progress * (1 - self._initial_exponent)
        return importance_weights(np.asarray(sampled.probability), exponent)

    def update(self, sampled: Sampled, errors: RowErrors) -> None:
        """Takes all of a call's `[updates, batch]` rows, and writes once."""
        keys, priorities = priorities_of(np.asarray(sampled.key), errors)
        if not np.isfinite(priorities).all():
            raise NonFiniteError(
                "the errors that the trainer reports for priorities are not finite"
            )
        self._largest = float(priorities.max(initial=self._largest))
        self._store(keys, NEWEST * np.maximum(priorities / (self._largest or 1.0), _LEAST))
