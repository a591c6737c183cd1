"""What the rewards say of whether agents share one goal."""

import dataclasses

import numpy as np

from covey.types import Step, View

_ROUNDING = 1e-5  # Rewards that differ by less than this share are equal.
_ENOUGH_STEPS = 20  # Of unequal rewards, to tell rivals by.
_RIVALS_SHARE = 0.25  # Of what the mean of independent rewards would vary by.


@dataclasses.dataclass
class RewardComparison:
    """Sums over the steps that several agents took together. m is the mean of a step's rewards.

    Attributes:
        equal: the sums of 1, m and m², where the rewards were equal.
        unequal: the same where they were not.
        independent: over those, the sum of the variance that m would have for independent rewards.
        lowest_equal: the lowest reward where they were equal. So too `lowest_unequal`.
    """

    equal: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(3))
    unequal: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(3))
    independent: float = 0.0
    lowest_equal: float = np.inf
    lowest_unequal: float = np.inf

    def add(self, view: View, step: Step) -> None:
        """Counts the `step` taken from `view`, both of `[batch, ...]`."""
        present = np.concatenate([view.present[name] for name in step.reward], axis=1)
        rewards = np.concatenate([*step.reward.values()], axis=1, dtype=np.float64)
        several = present.sum(axis=1) > 1
        present, rewards = present[several], rewards[several]
        count, mean = present.sum(axis=1), rewards.mean(axis=1, where=present)
        variance = rewards.var(axis=1, where=present, ddof=1)
        differ, powers = variance > (_ROUNDING * mean) ** 2, mean[:, None] ** np.arange(3)
        self.equal += powers[~differ].sum(axis=0)
        self.unequal += powers[differ].sum(axis=0)
        self.independent += float((variance / count)[differ].sum())
        lowest = rewards.min(axis=1, where=present, initial=np.inf)
        self.lowest_equal = lowest[~differ].min(initial=self.lowest_equal)
        self.lowest_unequal = lowest[differ].min(initial=self.lowest_unequal)

    @property
    def differ(self) -> bool:
        return bool(self.unequal[0])

    @property
    def shared(self) -> bool:
        """Equal constants show nothing: they are also what rivals get until one of them wins."""
        count, total, squares = self.equal
        return not self.differ and bool(count * squares > total**2 * (1 + _ROUNDING**2))

    @property
    def opposed(self) -> bool:
        """Whether what one agent gains over the usual equal reward, the others lose."""
        count, total, squares = self.unequal
        if count < _ENOUGH_STEPS or not self.equal[0]:
            return False
        if self.lowest_unequal >= self.lowest_equal:  # One has only missed a prize.
            return False
        usual = self.equal[1] / self.equal[0]
        return bool(
            squares - 2 * usual * total + count * usual**2 < _RIVALS_SHARE * self.independent
        )
