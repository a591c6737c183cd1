"""Gymnasium environments that hold a team in tuples, as lbforaging and rware do."""

import numbers
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Tuple

from covey.environments.adapters.api_checks import checked_reset, checked_step
from covey.environments.adapters.game import Game, Outcome
from covey.environments.adapters.gymnasium_game import GymnasiumGame, time_limit_of
from covey.environments.adapters.quirks import quirks_of
from covey.errors import UsageError

_COUNTS_OF_AGENTS = ("n_agents", "num_agents")


def gymnasium_game(environment: gymnasium.Env, as_team: bool | None) -> Game:
    """Takes two Tuple spaces of one length for a team, on a sign of one or if `as_team` says so."""
    spaces: Any = [getattr(environment, x, None) for x in ("observation_space", "action_space")]
    places, actions = (len(space) if isinstance(space, Tuple) else 0 for space in spaces)
    if not places == actions > 0:
        return GymnasiumGame(environment)
    if as_team is not None:
        if not as_team:
            raise _one_agent("as_team is false")
        return TupleGame(environment, "as_team is true")
    counts = {
        name: environment.get_wrapper_attr(name)
        for name in _COUNTS_OF_AGENTS
        if environment.has_wrapper_attr(name)
    }
    for name, count in counts.items():
        if isinstance(count, numbers.Integral) and count == places:
            return TupleGame(environment, f"its {name} is {count}")
    for name, count in counts.items():
        if isinstance(count, numbers.Integral) and count == 1:
            raise _one_agent(f"its {name} is 1")
    if all(part == space[0] for space in spaces for part in space):
        return TupleGame(environment, "every place has the same spaces")
    return TupleGame(environment, None)


def _one_agent(reason: str) -> UsageError:
    return UsageError(
        f"the environment was read as one agent, since {reason}. Covey does not serve mixed or "
        "Tuple actions yet: wrap it so that its action is one Box, Discrete, MultiDiscrete or "
        "MultiBinary. If each place in its tuples is an agent, pass --env-arg as_team=true."
    )


class TupleGame(Game):
    """Each place in the tuples is an agent. A single reward or flag is everybody's."""

    def __init__(self, environment: Any, sign: str | None) -> None:
        """Without a `sign` that it is a team, its first step must give a reward for each place."""
        self.environment = environment
        self._agents = [f"agent_{i}" for i in range(len(environment.action_space))]
        self.observation_spaces = self._by_agent(environment.observation_space.spaces, "spaces")
        self.action_spaces = self._by_agent(environment.action_space.spaces, "spaces")
        core = environment.unwrapped
        self._quirks = quirks = quirks_of(type(core))
        self.cooperative = environment.metadata.get("cooperative")
        limits = quirks.time_limit(core), time_limit_of(environment)
        self.time_limit = min(filter(None, limits), default=None)
        note = (
            f"Read as a team of {len(self._agents)}, an agent for each place in its Tuple spaces, "
            f"since {sign or 'it gives a reward for each'}. --env-arg as_team=true|false decides."
        )
        self.notes = (note,)
        self._is_team = sign is not None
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
        if not self._is_team and not _for_each(rewards):
            raise _one_agent("it has one reward, no n_agents, and unlike spaces in its places")
        self._is_team = True
        endings = (self._shared(x, "endings") for x in flags)
        terminations, truncations = self._quirks.endings(self.environment, *endings)
        self._playing = [x for x in self._playing if not (terminations[x] or truncations[x])]
        return Outcome(
            agents=self._playing,
            observations=self._by_agent(observations, "observations"),
            infos=dict.fromkeys(self._agents, info),
            rewards=self._shared(rewards, "rewards"),
            terminations=terminations,
            truncations=truncations,
        )

    def _shared(self, values: Any, field: str) -> dict[str, Any]:
        if _for_each(values):
            return self._by_agent(values, field)
        return dict.fromkeys(self._agents, values)

    def _by_agent(self, values: Any, field: str) -> dict[str, Any]:
        if not hasattr(values, "__len__") or len(values) != len(self._agents):
            raise UsageError(
                f"the environment's spaces are tuples for {len(self._agents)} agents, and its "
                f"{field} are not. Return one for each agent."
            )
        return dict(zip(self._agents, values, strict=True))


def _for_each(values: Any) -> bool:
    return isinstance(values, tuple | list) or np.size(values) > 1
