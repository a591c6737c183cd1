"""The weights that wait for their evaluation. Checkpoints hold them, so that a stop drops none."""

import collections
from collections.abc import Mapping

import numpy as np

_MOST_WAITING = 3


class Candidates(collections.deque[tuple[int, list[np.ndarray]]]):
    """The policy's weights with the steps behind them, oldest first."""

    def add(self, steps: int, weights: list[np.ndarray]) -> None:
        """Behind a slow evaluator, they take the place of the newest."""
        if len(self) == _MOST_WAITING:
            self.pop()
        self.append((steps, weights))

    def arrays(self) -> dict[str, np.ndarray]:
        return {f"{steps}/{i}": x for steps, weights in self for i, x in enumerate(weights)}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Takes a result of `arrays`, in its order."""
        by_steps = collections.defaultdict(list)
        for name, array in arrays.items():
            by_steps[int(name.partition("/")[0])].append(array)
        self.extend(by_steps.items())
