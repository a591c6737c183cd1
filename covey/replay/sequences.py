"""Makes rows that are sequences of steps."""

import functools
from collections.abc import Collection

import numpy as np
import tree

from covey.replay.adders import Adder, stacked, windows
from covey.replay.late_rewards import LateRewards
from covey.replay.writer import BlockWriter
from covey.types import Experience, Record


class SequenceAdder(Adder):
    """Puts every step in one row of `length` steps. An episode's end leaves the rest padding.

    A row goes on where agents die or join, as its views say who is present.
    """

    def __init__(
        self,
        writer: BlockWriter,
        rng: np.random.Generator,
        length: int,
        late_rewards: LateRewards | None = None,
        trails: Collection[str] = (),
    ) -> None:
        """A row keeps the extras of its first step, and those named in `trails` of every step."""
        super().__init__(writer, rng, late_rewards)
        self._length, self._trails = length, trails
        self._open_since = np.zeros(1, int)  # For each copy, an index into the records.

    def add(self, record: Record) -> None:
        super().add(record)
        # One that met a time limit alone is in the view to bootstrap from, and not in the next.
        ended = [record.last[name] & x for name, x in record.reached.present.items()]
        cut = record.over | np.concatenate(ended, axis=1).any(axis=1)
        self._records[-1] = self._records[-1]._replace(cut=cut)

    def _take_rows(self, flush: bool) -> Experience | None:
        found = []
        since = self._open_since
        for time, record in enumerate(self._records):
            due = (time + 1 - since == self._length) | (flush and time + 1 == len(self._records))
            ending = (time >= since) & (record.cut | due)
            found += [(copy, time) for copy in np.flatnonzero(ending)]
            since = np.where(ending, time + 1, since)
        if not found:
            return None
        copy, end = np.array(sorted(found)).T
        follows = np.diff(copy, prepend=-1) == 0
        opened = np.broadcast_to(self._open_since, since.shape)[copy]
        start = np.where(follows, np.roll(end, 1) + 1, opened)
        history = stacked(self._records)
        del self._records[: since.min()]
        self._open_since = since - since.min()
        return sequence_rows(history, copy, start, end, self._length, self._trails)


def sequence_rows(
    history: Record,
    copy: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    length: int,
    trails: Collection[str] = (),
) -> Experience:
    """Returns `[rows, length, ...]` sequences. It takes what `windows` does."""
    along = functools.partial(windows, copy=copy, start=start, end=end, length=length)
    opening, extras = tree.map_structure(lambda x: x[start, copy], (history.view, history.extras))
    return Experience(
        view=tree.map_structure(
            lambda first, rest: np.concatenate([first[:, None], rest], axis=1),
            opening,
            along(history.reached),
        ),
        action=along(history.action),
        reward=along(history.reward),
        discount=along(history.discount),
        last=along(history.last),
        team_discount=along(history.team_discount),
        valid=np.arange(length) <= (end - start)[:, None],
        extras=extras | {key: along(history.extras[key]) for key in trails},
    )
