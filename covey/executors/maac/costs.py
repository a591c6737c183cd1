"""Stores the costs that limits apply to, apart from the rewards."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.environments.signals import COSTS
from covey.errors import NonFiniteError
from covey.executors.maac.soft import SoftExecutor
from covey.networks.policy import Policy
from covey.specs import TeamSpec
from covey.types import ByGroup, Step

# A key of the statistics: the costs of each ended episode, and then its length.
EPISODE_COSTS = "episode_costs"


def blank_costs(spec: TeamSpec, count: int, n_step: int) -> dict[str, ByGroup]:
    """Returns a row's extras, `[1, 1, agent, count + 1, n_step]`. The last cost is 1 a step."""
    groups, shape = spec.groups.items(), (count + 1, n_step)
    return {COSTS: {name: np.zeros((1, 1, g.size, *shape), np.float32) for name, g in groups}}


class CostExecutor(SoftExecutor):
    """Every agent bears the team's costs."""

    def __init__(
        self,
        policy: Policy,
        *arguments: Any,
        names: Sequence[str],
    ) -> None:
        super().__init__(policy, *arguments)
        self._names = names
        self._totals = np.zeros((self._num_copies, len(names) + 1))

    def observe(self, action: ByGroup, next_timestep: Step) -> None:
        over, reported = next_timestep.over, next_timestep.extras.get(COSTS, {})
        costs = np.ones(self._totals.shape, np.float32)
        for index, name in enumerate(self._names):
            costs[:, index] = reported.get(name, 0)
            if not np.isfinite(costs).all():
                raise NonFiniteError(f"the environment's cost {name!r} is not finite")
        groups = self._spec.groups.items()
        self._extras[COSTS] = {name: costs[:, None].repeat(g.size, axis=1) for name, g in groups}
        self._totals += costs
        if over.any():
            self.statistics[EPISODE_COSTS] += self._totals[over].tolist()
            self._totals[over] = 0
        super().observe(action, next_timestep)
