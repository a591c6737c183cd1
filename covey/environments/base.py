"""The batched interface that every environment is brought to."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any

from covey.specs import TeamSpec
from covey.types import ByGroup, Step, View

RGB_ARRAY = "rgb_array"  # The `render_mode` that gives frames.


class Environment(abc.ABC):
    """Copies of one task that step together.

    The arrays that it returns are the caller's to keep: it never writes to them again.

    Attributes:
        spec: the team.
        num_copies: the length of the batch axis.
        vectorised: whether many copies cost about as much as one.
        cooperative: whether the agents share one goal, or None if the task does not say.
        interchangeable: whether a group's agents could swap places, and nothing else would change.
        constant_sum: whether it says that what some agents gain, the others lose.
        perfect_information: whether players see all that has happened, or None if it does not say.
        time_limit: the most steps that an episode can take, or None if the task does not say.
        cost_limits: the most of each cost that an episode should incur, if the task says.
        label_classes: how many classes each of its labels has, if the task says.
        observation_bounds: those of an outside environment's Boxes, by agent and path.
        has_own_state: whether any state is its own, and not its observations joined.
        draws: whether `render` is likely to give a picture, going by what is declared.
        frames_per_second: the frame rate of its videos.
        most_copies: how many copies are worth making, if each further one is dear.
        independence: what was found to keep an outside environment's copies independent.
        notes: a sentence on each choice that was made in reading it.
    """

    spec: TeamSpec
    num_copies: int
    vectorised: bool = False
    cooperative: bool | None = None
    interchangeable: bool = False
    constant_sum: bool = False
    perfect_information: bool | None = None
    time_limit: int | None = None
    cost_limits: Mapping[str, float] = {}
    label_classes: Mapping[str, int] = {}
    observation_bounds: Mapping[str, Mapping[Any, Any]] = {}
    has_own_state: bool = True
    draws: bool = False
    frames_per_second: float = 10
    most_copies: int | None = None
    independence: Any = None
    notes: tuple[str, ...] = ()

    def declared(self) -> dict[str, Any]:
        """Returns the attributes that do not depend on the number of copies."""
        return {x: getattr(self, x) for x in Environment.__annotations__ if x != "num_copies"}

    @abc.abstractmethod
    def reset(self) -> View:
        """Starts a new episode in every copy."""

    @abc.abstractmethod
    def step(self, actions: ByGroup) -> Step:
        """Takes `[batch, agent, ...]` actions in Covey's units. Absent agents' are ignored."""

    def render(self) -> Any:
        """Returns a picture of the first copy as uint8 `[height, width, 3]`, or None."""
        return None

    def text(self) -> tuple[str | None, dict[int, str]]:
        """Returns the first copy as text, and the names of its legal moves, where it has them."""
        return None, {}

    def close(self) -> None:  # noqa: B027 - most tasks hold nothing to release.
        """Releases what the copies hold."""
