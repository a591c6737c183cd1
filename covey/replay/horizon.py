"""Makes a time limit the end of what is valued, as it is of what evaluations report.

Pardo et al., "Time Limits in Reinforcement Learning". A value then depends on the time that is
left, so critics are told it. Policies are not.
"""

import numpy as np

from covey.types import Record, View


class Horizon:
    """Counts the steps of each copy's episode. One that is cut off sooner still bootstraps."""

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._left: np.ndarray | int = steps

    def add(self, record: Record) -> Record:
        """Takes each `[batch, ...]` record in turn, from the first of the copies' episodes."""
        before = np.broadcast_to(self._left, record.over.shape)
        after = np.maximum(before - 1, 0)
        self._left = np.where(record.over, self._steps, after)
        goes_on = ~(record.over & (after == 0))
        return record._replace(
            view=record.view._replace(time_left=np.float32(before / self._steps)),
            reached=record.reached._replace(time_left=np.float32(after / self._steps)),
            discount={name: x * goes_on[:, None] for name, x in record.discount.items()},
            team_discount=record.team_discount * goes_on,
        )


def with_time_left(view: View) -> View:
    """Returns a blank `[...]` view that has the field."""
    present = next(iter(view.present.values()))
    return view._replace(time_left=np.zeros(present.shape[:-1], np.float32))
