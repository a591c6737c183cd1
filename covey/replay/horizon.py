"""Makes the end of an episode the end of what is valued, as it is of what evaluations report.

Pardo et al., "Time Limits in Reinforcement Learning". A value then depends on the time that is
left, so critics are told it. Policies are not.
"""

import numpy as np

from covey.types import Record, View


class Horizon:
    """Counts down the steps of each copy's episode, and stays at 0 in one that lasts longer."""

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._left: np.ndarray | int = steps

    def add(self, record: Record) -> Record:
        """Takes each `[batch, ...]` record in turn, from the first of the copies' episodes."""
        before = np.full(record.over.shape, self._left)
        after = np.maximum(before - 1, 0)
        self._left = np.where(record.over, self._steps, after)
        return record._replace(
            view=record.view._replace(time_left=np.float32(before / self._steps)),
            reached=record.reached._replace(time_left=np.float32(after / self._steps)),
            discount={name: x * ~record.last[name] for name, x in record.discount.items()},
            team_discount=record.team_discount * ~record.over,
        )


def with_time_left(view: View, share: float = 0.0) -> View:
    """Returns a `[...]` view that has the field."""
    present = next(iter(view.present.values()))
    return view._replace(time_left=np.full(present.shape[:-1], share, np.float32))
