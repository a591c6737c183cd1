"""The games by which cooperative learners are told apart. Both agents get the payoff."""

import numpy as np

from covey.environments.vectorised import VectorisedTask
from covey.specs import ArraySpec, DiscreteAction, GroupSpec
from covey.types import ByGroup

_PAYOFFS = {
    "two_step": [[[0, 0], [0, 0]], [[7, 7], [7, 7]], [[0, 1], [1, 8]]],  # Rashid et al., "QMIX".
    "penalised": [[[8, -12, -12], [-12, 0, 0], [-12, 0, 0]]],  # Son et al., "QTRAN".
    "harder": [[[8, -12, -12], [-12, 6, 0], [-12, 0, 6]]],  # Wang et al., "QPLEX".
    "differ": [[[0, 1], [1, 0]]],  # Kuba et al., "Trust Region Policy Optimisation in MARL".
}


class MatrixGame(VectorisedTask):
    """The first agent chooses the row. In `two_step`, its first action chooses the second matrix.

    Attributes:
        payoffs: `[stage, row, column]`.
        stage: int `[batch]`, which both agents see.
    """

    cooperative = True

    def __init__(
        self, num_copies: int, seed: int, with_state: bool = False, *, game: str = "two_step"
    ) -> None:
        self.payoffs = np.float32(_PAYOFFS[game])
        stages, options, _ = self.payoffs.shape
        action = DiscreteAction((), (options,), (0,))
        group = GroupSpec(("agent_0", "agent_1"), ArraySpec((stages,)), action)
        super().__init__(num_copies, seed, {"agent": group}, None, max_cycles=min(stages, 2))
        self.stage = np.zeros(num_copies, int)

    def restart(self, copies: np.ndarray) -> None:
        self.stage[copies] = 0

    def advance(self, actions: ByGroup) -> ByGroup:
        row, column = actions["agent"][..., 0].T
        payoff = self.payoffs[self.stage, row, column]
        self.stage = np.minimum(1 + row, len(self.payoffs) - 1)
        return self.for_each_agent(payoff)

    def terminated(self) -> np.ndarray:
        return self.elapsed >= self.time_limit

    def observe(self) -> ByGroup:
        return self.for_each_agent(np.eye(len(self.payoffs), dtype=np.float32)[self.stage])
