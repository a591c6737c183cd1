"""Gymnasium environments, as a team of one."""

from __future__ import annotations

from typing import Any

from covey.environments.adapters.api_checks import checked_reset, checked_step
from covey.environments.adapters.game import Game, Outcome
from covey.environments.adapters.layers import bases_of, layers_of
from covey.environments.roles import SOLE_AGENT
from covey.errors import UsageError

_TIME_LIMITS = {("gymnasium", "TimeLimit"), ("gym", "TimeLimit")}


def time_limit_of(environment: Any) -> int | None:
    """Only what `gymnasium.make` built has a spec, so it looks for the wrapper too."""
    limits = [getattr(getattr(environment, "spec", None), "max_episode_steps", None)]
    limits += [x._max_episode_steps for x in layers_of(environment) if bases_of(x) & _TIME_LIMITS]
    return min(filter(None, limits), default=None)


class GymnasiumGame(Game):
    cooperative = True

    def __init__(self, environment: Any) -> None:
        for name in ("observation_space", "action_space"):
            if getattr(environment, name, None) is None:
                raise UsageError(f"the environment has no {name}. Set it in its __init__.")
        self.environment = environment
        self.observation_spaces = {SOLE_AGENT: environment.observation_space}
        self.action_spaces = {SOLE_AGENT: environment.action_space}
        self.time_limit = time_limit_of(environment)

    def reset(self, seed: int | None) -> Outcome:
        observation, info = checked_reset(self.environment, seed)
        return Outcome([SOLE_AGENT], {SOLE_AGENT: observation}, {SOLE_AGENT: info})

    def step(self, actions: dict[Any, Any]) -> Outcome:
        result = checked_step(self.environment, actions[SOLE_AGENT])
        observation, reward, terminated, truncated, info = ({SOLE_AGENT: part} for part in result)
        return Outcome([SOLE_AGENT], observation, info, reward, terminated, truncated)
