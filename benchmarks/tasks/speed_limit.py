"""HalfCheetah 2x3 with a speed limit, after Safety-Gymnasium's velocity tasks."""

from typing import Any

from pettingzoo.utils import BaseParallelWrapper

from covey.environments.adapters.libraries import mamujoco_factory

_FASTEST = 2.0  # Metres a second.


class SpeedLimit(BaseParallelWrapper):
    """The reward rises with speed as before, and each step above the limit costs 1."""

    def __init__(self) -> None:
        super().__init__(mamujoco_factory("HalfCheetah/2x3")())

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        *outcome, infos = self.env.step(actions)
        costs = {k: {"speeding": float(x["x_velocity"] > _FASTEST)} for k, x in infos.items()}
        return *outcome, {agent: {"cost": cost} for agent, cost in costs.items()}
