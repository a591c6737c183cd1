"""PettingZoo environments, parallel or AEC."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import aec_to_parallel

from covey.environments.adapters.api_checks import checked_reset, checked_step
from covey.environments.adapters.game import Game, Outcome
from covey.errors import UsageError

# Local penalties make most of their rewards differ, so play would not show that they cooperate.
_COOPERATIVE_PACKAGES = (
    "gymnasium_robotics.envs.multiagent_mujoco.",
    "mpe2.collect_treasure.",
    "mpe2.simple_reference.",
    "mpe2.simple_speaker_listener.",
    "mpe2.simple_spread.",
)
_INTERCHANGEABLE_PACKAGE = "mpe2.simple_spread."
_BROKEN_STATE_PACKAGE = "pettingzoo.sisl.multiwalker."  # Its state() raises once a walker falls.
_COUNTING_PACKAGE = "pettingzoo.sisl.pursuit."  # Its float32 images hold small whole numbers.
_STEP_FIELDS = ("observations", "rewards", "terminations", "truncations", "infos")


class PettingZooGame(Game):
    """An AEC environment plays through PettingZoo's own conversion, a cycle to a step."""

    def __init__(self, environment: ParallelEnv | AECEnv) -> None:
        self.environment = environment
        self._parallel = _as_parallel(environment)
        agents = getattr(self._parallel, "possible_agents", None)
        if agents is None or not len(agents):
            raise UsageError(
                "the environment has no possible_agents. List there every agent that can ever "
                "play, so that each has a place in the team's arrays."
            )
        self.observation_spaces = {a: self._space("observation_space", a) for a in agents}
        if type(environment.unwrapped).__module__.startswith(_COUNTING_PACKAGE):
            for agent, space in self.observation_spaces.items():
                if isinstance(space, Box) and space.high.max() <= 255:
                    self.observation_spaces[agent] = Box(0, 255, space.shape, np.uint8)
        self.action_spaces = {a: self._space("action_space", a) for a in agents}
        self.cooperative = _declared_cooperative(environment)
        known = type(environment.unwrapped).__module__.startswith(_INTERCHANGEABLE_PACKAGE)
        self.interchangeable = getattr(environment, "metadata", {}).get("interchangeable", known)
        self.time_limit = _declared_time_limit(environment.unwrapped)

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
        return Outcome(self._playing(), observations, infos, rewards, terminations, truncations)

    def state(self) -> Any:
        core = self.environment.unwrapped
        hidden = not callable(core.state)  # By an attribute of the same name, as in classic/rps.
        if hidden or type(core).__module__.startswith(_BROKEN_STATE_PACKAGE):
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


def _declared_cooperative(environment: ParallelEnv | AECEnv) -> bool | None:
    declared = getattr(environment, "metadata", {}).get("cooperative")
    if declared is not None:
        return bool(declared)
    return type(environment.unwrapped).__module__.startswith(_COOPERATIVE_PACKAGES) or None


def _declared_time_limit(unwrapped: Any) -> int | None:
    for holder in (unwrapped, getattr(unwrapped, "env", None)):  # sisl's is one level down.
        limit = getattr(holder, "max_cycles", None)
        if isinstance(limit, numbers.Real) and 1 <= float(limit) < float("inf"):
            return int(float(limit))
    whole_robot = getattr(unwrapped, "single_agent_env", None)  # In multi-agent MuJoCo.
    return getattr(getattr(whole_robot, "spec", None), "max_episode_steps", None)


def _require_dict(method: str, field: str, value: Any) -> None:
    if not isinstance(value, Mapping):
        raise UsageError(
            f"the environment's {method}() returned its {field} as a {type(value).__name__}. "
            "Return a dict keyed by agent."
        )
