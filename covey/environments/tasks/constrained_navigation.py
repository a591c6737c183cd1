"""Navigation in which collisions and speed are costs, kept apart from the reward."""

from collections.abc import Mapping

import numpy as np

from covey.environments.signals import COSTS
from covey.environments.tasks import particles
from covey.environments.tasks.spread import Spread
from covey.types import ByGroup, Nest

_SPEED_LIMIT = 1.0


class ConstrainedNavigation(Spread):
    """N agents cover N landmarks. Each cost is 1 on a step after which any agent offends."""

    cost_limits: Mapping[str, float] = {"collision": 2.0}

    def __init__(
        self,
        num_copies: int,
        seed: int,
        with_state: bool = False,
        *,
        N: int = 5,  # noqa: N803 - as in the other tasks.
        max_cycles: int = 25,
        continuous_actions: bool = False,
    ) -> None:
        super().__init__(
            num_copies,
            seed,
            with_state,
            N=N,
            max_cycles=max_cycles,
            continuous_actions=continuous_actions,
        )

    def advance(self, actions: ByGroup) -> ByGroup:
        self.world.move(particles.direction_of(self._action, actions["agent"]))
        return self.for_each_agent(-self.world.uncovered_distance())

    def extras(self) -> dict[str, Nest]:
        offences = {
            "collision": self.world.touching().any(axis=(1, 2)),
            "speeding": (np.abs(self.world.velocity) > _SPEED_LIMIT).any(axis=1),
        }
        return {COSTS: {name: flag.astype(np.float32) for name, flag in offences.items()}}
