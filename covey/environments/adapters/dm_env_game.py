"""dm_env environments, as a team of one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from covey import nests
from covey.environments.adapters import spaces
from covey.environments.adapters.game import Game, Outcome
from covey.environments.roles import SOLE_AGENT
from covey.errors import UsageError


class DmEnvGame(Game):
    """A last step with discount 0 is a termination, and any other last step a time limit."""

    cooperative = True

    def __init__(self, environment: Any) -> None:
        self.environment = environment
        observation = _as_space(environment.observation_spec(), "observation_spec()")
        self.observation_spaces = {SOLE_AGENT: observation}
        self.action_spaces = {SOLE_AGENT: _as_space(environment.action_spec(), "action_spec()")}

    def reset(self, seed: int | None) -> Outcome:
        del seed  # dm_env takes seeds only in each environment's own constructor.
        return Outcome([SOLE_AGENT], {SOLE_AGENT: self.environment.reset().observation}, {})

    def step(self, actions: dict[Any, Any]) -> Outcome:
        step = self.environment.step(actions[SOLE_AGENT])
        discount = _discount(step.discount, step.last())
        return Outcome(
            agents=[SOLE_AGENT],
            observations={SOLE_AGENT: step.observation},
            infos={},
            rewards={SOLE_AGENT: step.reward},
            terminations={SOLE_AGENT: step.last() and not discount},
            truncations={SOLE_AGENT: step.last()},
            discounts={SOLE_AGENT: discount},
        )


def _discount(given: Any, last: bool) -> float:
    if given is None:
        return float(not last)
    values = np.unique(np.concatenate([np.ravel(part) for part in nests.leaves(given)]))
    if values.size != 1 or values.dtype.kind not in "biuf" or not 0 <= values[0] <= 1:
        raise UsageError(
            f"agent {SOLE_AGENT!r}: its discount is {given!r}. Return one number from 0 to 1."
        )
    return float(values[0])


def _as_space(spec: Any, field: str) -> Any:
    from dm_env import specs

    if isinstance(spec, Mapping):
        return {k: _as_space(part, f"{field}[{k!r}]") for k, part in spec.items()}
    if isinstance(spec, (tuple, list)):
        return tuple(_as_space(part, f"{field}[{i}]") for i, part in enumerate(spec))
    if not isinstance(spec, specs.Array) or spec.dtype.kind not in "biuf":
        raise UsageError(
            f"agent {SOLE_AGENT!r}: {field} is {spec!r}. "
            "Use numeric dm_env arrays, or dicts and tuples of them."
        )
    if isinstance(spec, specs.DiscreteArray):
        return spaces.Discrete(spec.num_values, dtype=spec.dtype)
    if spec.dtype.kind == "b":
        return spaces.Box.of(0, 1, spec.shape, spec.dtype)
    if isinstance(spec, specs.BoundedArray):
        low, high = spec.minimum, spec.maximum
    elif spec.dtype.kind == "f":
        low, high = -np.inf, np.inf
    else:
        low, high = np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max
    return spaces.Box.of(low, high, spec.shape, spec.dtype)
