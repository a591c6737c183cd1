"""PettingZoo environments, parallel or AEC."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import aec_to_parallel, aec_to_parallel_wrapper

from covey.environments.adapters.api_checks import checked_reset, checked_step
from covey.environments.adapters.game import Game, Outcome
from covey.environments.adapters.layers import layers_of
from covey.environments.adapters.quirks import quirks_of
from covey.environments.adapters.turns import TurnGuard
from covey.errors import UsageError

_STEP_FIELDS = ("observations", "rewards", "terminations", "truncations", "infos")


class PettingZooGame(Game):
    """An AEC environment plays through PettingZoo's own conversion, a cycle to a step."""

    def __init__(self, environment: ParallelEnv | AECEnv) -> None:
        self.environment = environment
        core = environment.unwrapped
        self._quirks = quirks = quirks_of(type(core))
        self._parallel = _as_parallel(environment)
        if not quirks.simultaneous:
            _guard_turns(self._parallel, converted_by_user=isinstance(environment, ParallelEnv))
        agents = getattr(self._parallel, "possible_agents", None)
        if agents is None or not len(agents):
            raise UsageError(
                "the environment has no possible_agents. List there every agent that can ever "
                "play, so that each has a place in the team's arrays."
            )
        self.observation_spaces = {a: self._space("observation_space", a) for a in agents}
        if quirks.counts:
            for agent, space in self.observation_spaces.items():
                if isinstance(space, Box) and space.high.max() <= 255:
                    self.observation_spaces[agent] = Box(0, 255, space.shape, np.uint8)
        self.action_spaces = {a: self._space("action_space", a) for a in agents}
        metadata = getattr(environment, "metadata", {})
        declared = metadata.get("cooperative")
        self.cooperative = None if declared is None else bool(declared)
        self.interchangeable = bool(metadata.get("interchangeable"))
        self.time_limit = _declared_time_limit(core) or quirks.time_limit(core)

    def reset(self, seed: int | None) -> Outcome:
        observations, infos = checked_reset(self._parallel, seed)
        _require_dict("reset", "observations", observations)
        return Outcome(self._playing(), observations, infos)

    def step(self, actions: dict[Any, Any]) -> Outcome:
        try:
            result = checked_step(self._parallel, actions)
        except AssertionError as error:
            if "Parallel environment wrapper expects" not in str(error):
                raise
            raise UsageError(
                f"the AEC environment cannot be played a cycle at a time: {error} "
                "Write it as a ParallelEnv."
            ) from error
        for field, value in zip(_STEP_FIELDS, result, strict=True):
            _require_dict("step", field, value)
        observations, rewards, terminations, truncations, infos = result
        endings = self._quirks.endings(self.environment, terminations, truncations)
        return Outcome(self._playing(), observations, infos, rewards, *endings)

    def state(self) -> Any:
        core = self.environment.unwrapped
        hidden = not callable(core.state)  # By an attribute of the same name, as in classic/rps.
        if hidden or self._quirks.broken_state:
            return None
        try:
            return self._parallel.state()
        except NotImplementedError:
            return None

    def _playing(self) -> list[Any]:
        if not hasattr(self._parallel, "agents"):
            raise UsageError(
                "the environment has no attribute agents. Keep there the agents that are playing."
            )
        return list(self._parallel.agents)

    def _space(self, method: str, agent: Any) -> Any:
        try:
            return getattr(self._parallel, method)(agent)
        except (AttributeError, KeyError, TypeError) as error:
            raise UsageError(
                f"agent {str(agent)!r}: {method}(agent) failed with {error!r}. "
                "Make it a method that returns a space for each of possible_agents."
            ) from error


def _as_parallel(environment: ParallelEnv | AECEnv) -> ParallelEnv:
    if isinstance(environment, ParallelEnv):
        return environment
    if not getattr(environment, "metadata", {}).get("is_parallelizable"):
        raise UsageError(
            f"{type(environment.unwrapped).__module__} is a turn-based game, and Covey's agents "
            "act at the same time. If it changes only after every agent has acted, set "
            "metadata['is_parallelizable'] = True. Otherwise write it as a ParallelEnv, with "
            "action masks that make agents pass out of turn."
        )
    return aec_to_parallel(environment)


def _guard_turns(parallel: ParallelEnv, converted_by_user: bool) -> None:
    """Who converts a game has chosen that its agents act on what they saw as the cycle began."""
    for layer in layers_of(parallel):
        if isinstance(layer, aec_to_parallel_wrapper):
            layer.aec_env = TurnGuard(layer.aec_env, masks_only=converted_by_user)


def _declared_time_limit(unwrapped: Any) -> int | None:
    for holder in (unwrapped, getattr(unwrapped, "env", None)):  # sisl's is one level down.
        limit = getattr(holder, "max_cycles", None)
        if isinstance(limit, numbers.Real) and 1 <= float(limit) < float("inf"):
            return int(float(limit))
    return None


def _require_dict(method: str, field: str, value: Any) -> None:
    if not isinstance(value, Mapping):
        raise UsageError(
            f"the environment's {method}() returned its {field} as a {type(value).__name__}. "
            "Return a dict keyed by agent."
        )
