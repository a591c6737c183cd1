"""One copy of an outside environment, in the one form that the batching knows."""

import abc
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium

from covey.environments.base import RGB_ARRAY

SOLE_AGENT = "agent"


class Outcome(NamedTuple):
    """What a reset or a step gave. The mappings are keyed by the environment's own agent ids.

    Attributes:
        agents: those that the environment lists as playing.
        discounts: what the future is worth after this step, where that is not 1.
    """

    agents: list[Any]
    observations: Mapping[Any, Any]
    infos: Mapping[Any, Any]
    rewards: Mapping[Any, Any] = {}
    terminations: Mapping[Any, Any] = {}
    truncations: Mapping[Any, Any] = {}
    discounts: Mapping[Any, float] = {}


class Game(abc.ABC):
    """Agents that act at the same time.

    Attributes:
        environment: the library's own object.
        observation_spaces: for every agent that can ever play, by its id.
        action_spaces: likewise.
        cooperative: whether the agents share one goal, or None if the environment does not say.
        interchangeable: whether it says that the agents of a group could swap places.
        time_limit: the most steps of an episode, or None if the environment does not say.
        notes: a sentence on each choice that was made in reading it.
    """

    environment: Any
    observation_spaces: dict[Any, gymnasium.Space]
    action_spaces: dict[Any, gymnasium.Space]
    cooperative: bool | None = None
    interchangeable: bool = False
    time_limit: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def core(self) -> Any:
        """The environment without its wrappers."""
        return getattr(self.environment, "unwrapped", self.environment)

    @abc.abstractmethod
    def reset(self, seed: int | None) -> Outcome:
        """Starts an episode. Without a seed, the random numbers go on from the last one."""

    @abc.abstractmethod
    def step(self, actions: dict[Any, Any]) -> Outcome:
        """Takes an element of its action space for each playing agent."""

    def state(self) -> Any:
        """Returns the global state, or None if the environment has none."""
        return None

    def render(self) -> Any:
        """Returns what the environment draws when it is asked for an RGB array, if anything."""
        core = self.core
        if not hasattr(core, "render"):
            return None
        if "mode" in inspect.signature(core.render).parameters:  # The way of Gym, and of rware.
            return core.render(mode=RGB_ARRAY)
        if getattr(core, "render_mode", None) is None:  # Its factory takes no such argument.
            core.render_mode = RGB_ARRAY
        return self.environment.render()

    def close(self) -> None:
        self.environment.close()
