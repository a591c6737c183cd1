"""Shares out the steps that the pace and the budget allow."""

import collections
import heapq
import math

from covey.launchers.executor_node import MOST_ROUNDS

_CALLS_AHEAD = 2  # So that executors collect while the trainer trains.


class Allowances:
    """Counts, in rounds of all an executor's copies, what each may play and has played.

    Attributes:
        granted: for each executor that takes part, the rounds that it may have played in all.
    """

    def __init__(self, num_copies: int, steps_per_call: float) -> None:
        self.granted: dict[str, int] = {}
        self._played: collections.Counter[str] = collections.Counter()
        self._copies = num_copies
        self._rounds_per_call = steps_per_call / num_copies

    def join(self, executor: str) -> None:
        self.granted[executor] = self._played[executor] = 0

    def leave(self, executor: str) -> None:
        """Frees what it had not played for the others."""
        self.granted.pop(executor, None)

    def add_played(self, executor: str, steps: int) -> None:
        self._played[executor] += steps // self._copies

    def unplayed(self, executor: str) -> int:
        return self.granted[executor] - self._played[executor]

    def grant(self, steps_wanted: float, steps_left: int) -> None:
        """Tops up the allowances.

        Args:
            steps_wanted: what the trainer's next call lacks; negative while executors are ahead.
            steps_left: what remains of the budget, by the reports so far.
        """
        if not (count := len(self.granted)):
            return
        # One more round covers the time in which a report and the next allowance travel.
        lead = min(math.ceil(_CALLS_AHEAD * self._rounds_per_call / count) + 1, MOST_ROUNDS)
        paced = math.ceil(
            steps_wanted / self._copies + max(count * lead - self._rounds_per_call, 0)
        )
        free = min(paced, math.ceil(steps_left / self._copies))
        free -= sum(map(self.unplayed, self.granted))
        # A round at a time, to whoever has least in hand, and then least in all.
        queue = sorted((self.unplayed(x), total, x) for x, total in self.granted.items())
        while free > 0 and queue[0][0] < lead:
            unplayed, total, executor = queue[0]
            self.granted[executor] += 1
            heapq.heapreplace(queue, (unplayed + 1, total + 1, executor))
            free -= 1
