"""Gymnasium environments that hold a team in tuples, as lbforaging and rware do."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Tuple

from covey.environments.adapters.api_checks import checked_reset, checked_step
from covey.environments.adapters.game import Game, Outcome
from covey.errors import UsageError


def holds_a_team(environment: gymnasium.Env) -> bool:
    spaces = [getattr(environment, name, None) for name in ("observation_space", "action_space")]
    lengths = [len(space) if isinstance(space, Tuple) else 0 for space in spaces]
    return lengths[0] == lengths[1] > 0


class TupleGame(Game):
    """Each place in the tuples is an agent. A single reward or flag is everybody's."""

    def __init__(self, environment: Any) -> None:
        self.environment = environment
        self._agents = [f"agent_{i}" for i in range(len(environment.action_space))]
        self.observation_spaces = self._by_agent(environment.observation_space.spaces, "spaces")
        self.action_spaces = self._by_agent(environment.action_space.spaces, "spaces")
        self.cooperative = environment.metadata.get("cooperative")
        self.time_limit = getattr(environment.spec, "max_episode_steps", None)
        self._playing: list[str] = []
        self._actions: dict[Any, Any] = {}

    def reset(self, seed: int | None) -> Outcome:
        observations, info = checked_reset(self.environment, seed)
        self._playing = self._agents
        observations = self._by_agent(observations, "observations")
        return Outcome(self._agents, observations, dict.fromkeys(self._agents, info))

    def step(self, actions: dict[Any, Any]) -> Outcome:
        self._actions = actions = self._actions | actions  # A finished agent repeats its last.
        joint = [actions[x] for x in self._agents]
        observations, rewards, *flags, info = checked_step(self.environment, tuple(joint))
        terminations, truncations = (self._shared(x, "endings") for x in self._endings(*flags))
        self._playing = [x for x in self._playing if not (terminations[x] or truncations[x])]
        return Outcome(
            agents=self._playing,
            observations=self._by_agent(observations, "observations"),
            infos=dict.fromkeys(self._agents, info),
            rewards=self._shared(rewards, "rewards"),
            terminations=terminations,
            truncations=truncations,
        )

    def _endings(self, terminated: Any, truncated: Any) -> tuple[Any, Any]:
        return terminated, truncated

    def _shared(self, values: Any, field: str) -> dict[str, Any]:
        if isinstance(values, tuple | list) or np.size(values) > 1:
            return self._by_agent(values, field)
        return dict.fromkeys(self._agents, values)

    def _by_agent(self, values: Any, field: str) -> dict[str, Any]:
        if not hasattr(values, "__len__") or len(values) != len(self._agents):
            raise UsageError(
                f"the environment's spaces are tuples for {len(self._agents)} agents, and its "
                f"{field} are not. Return one for each agent."
            )
        return dict(zip(self._agents, values, strict=True))


class ForagingGame(TupleGame):
    """lbforaging, which reports its time limit as a termination."""

    def __init__(self, environment: Any) -> None:
        super().__init__(environment)
        self.time_limit = environment.unwrapped._max_episode_steps
        self.cooperative = bool(environment.unwrapped.force_coop)

    def _endings(self, terminated: Any, truncated: Any) -> tuple[Any, Any]:
        food_is_left = self.environment.unwrapped.field.any()
        return terminated and not food_is_left, truncated or (terminated and food_is_left)


class WarehouseGame(TupleGame):
    """rware, which has only time limits, and reports them as terminations."""

    def __init__(self, environment: Any) -> None:
        super().__init__(environment)
        self.time_limit = environment.unwrapped.max_steps
        self.cooperative = True

    def _endings(self, terminated: Any, truncated: Any) -> tuple[Any, Any]:
        return False, terminated or truncated


def tuple_game(environment: gymnasium.Env) -> TupleGame:
    package = type(environment.unwrapped).__module__.partition(".")[0]
    return {"lbforaging": ForagingGame, "rware": WarehouseGame}.get(package, TupleGame)(environment)
