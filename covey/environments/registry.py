"""From what a user typed to a batched environment. Libraries are imported only when needed."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from covey import import_paths
from covey.environments import arguments as argument_checks
from covey.environments import libraries
from covey.errors import UsageError, unknown_name

if TYPE_CHECKING:
    from covey.environments.base import Environment

Factory = str | Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Task:
    """A built-in task: the import path of its class, and one line about it."""

    path: str
    summary: str


TASKS = {
    "accumulators": Task(
        "covey.environments.tasks.accumulators:Accumulators",
        "one agent sums what it sees to guess hidden classes, which come as labels",
    ),
    "constrained_navigation": Task(
        "covey.environments.tasks.constrained_navigation:ConstrainedNavigation",
        "agents cover landmarks, with collisions and speeding as costs",
    ),
    "junction": Task(
        "covey.environments.tasks.junction:Junction",
        "two cars meet for one step, and just one of them must go",
    ),
    "matching": Task(
        "covey.environments.tasks.matching:Matching",
        "16 agents each match a target of their own, and share the count as their reward",
    ),
    "navigation": Task(
        "covey.environments.tasks.navigation:Navigation",
        "3 to 200 agents cover as many landmarks, and see only the nearest",
    ),
    "navigation_two_groups": Task(
        "covey.environments.tasks.navigation:TwoGroupNavigation",
        "two large and two small agents cover four landmarks, and keep apart",
    ),
    "recall": Task(
        "covey.environments.tasks.recall:Recall",
        "each agent repeats a goal that it saw only once, which takes memory",
    ),
    "rover_tower": Task(
        "covey.environments.tasks.rover_tower:RoverTower",
        "towers steer rovers with symbols, in pairs that change every episode",
    ),
    "speaker_listener": Task(
        "covey.environments.tasks.speaker_listener:SpeakerListener",
        "a speaker guides a listener to a landmark (mpe2's simple_speaker_listener)",
    ),
    "spread": Task(
        "covey.environments.tasks.spread:Spread",
        "agents cover landmarks without colliding (mpe2's simple_spread)",
    ),
    "treasure_collection": Task(
        "covey.environments.tasks.treasure_collection:TreasureCollection",
        "hunters carry treasures to moving banks (mpe2's collect_treasure)",
    ),
    "treasure_grid": Task(
        "covey.environments.tasks.treasure_grid:TreasureGrid",
        "two agents search a maze for treasures, which takes exploration",
    ),
    "unreliable_spread": Task(
        "covey.environments.tasks.unreliable_spread:UnreliableSpread",
        "spread in which an observation is sometimes pure noise",
    ),
}

_LIBRARIES = {
    "gymnasium": libraries.gymnasium_factory,
    "pettingzoo": libraries.pettingzoo_factory,
}


def normalised(factory: Factory) -> Factory:
    """Returns a name for `factory` that holds in any process and directory, if it has one."""
    if isinstance(factory, str):
        return import_paths.absolute(factory)
    return import_paths.path_of(factory) or factory


@dataclasses.dataclass(frozen=True)
class EnvironmentSource:
    """Everything that is needed to build an environment again.

    Attributes:
        factory: a built-in name, `pettingzoo:FAMILY/NAME`, `gymnasium:ID`, `file.py:NAME`,
            `package.module:NAME`, or a callable.
        arguments: the factory's keyword arguments.
        groups: agent ids by group name. Agents that it leaves out are grouped by their prefix.
    """

    factory: Factory
    arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    groups: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)

    def make(self, num_copies: int, seed: int, with_state: bool = False) -> "Environment":
        """Builds the copies. With `with_state` their views carry a global state."""
        from covey.environments.joined_state import JoinedState
        from covey.environments.regrouped import Regrouped

        environment = self._make_plain(num_copies, seed, with_state)
        # The state is joined first, so that its layout does not depend on the user's groups.
        if with_state and environment.spec.state is None:
            environment = JoinedState(environment)
        if not self.groups:
            return environment
        try:
            return Regrouped(environment, self.groups)
        except UsageError:
            environment.close()
            raise

    def _make_plain(self, num_copies: int, seed: int, with_state: bool) -> "Environment":
        from covey.environments.vectorised import VectorisedTask

        factory = _resolve(self.factory)
        if isinstance(factory, type) and issubclass(factory, VectorisedTask):
            subclass: Callable[..., VectorisedTask] = factory  # Its signature is not the base's.
            task = functools.partial(subclass, num_copies, seed, with_state)
            argument_checks.require_accepted(task, self.arguments)
            return task(**self.arguments)

        from covey.environments.adapters.copies import Copies
        from covey.environments.adapters.detection import as_game

        argument_checks.require_accepted(factory, self.arguments)
        return Copies(lambda: as_game(self._call(factory)), num_copies, seed, with_state)

    def _call(self, factory: Callable[..., Any]) -> Any:
        try:
            return factory(**self.arguments)
        except (AssertionError, TypeError, ValueError) as error:
            # These are how environments reject a value. With no value to blame, it is a fault.
            if isinstance(error, UsageError) or not self.arguments:
                raise
            given = ", ".join(f"{name}={value!r}" for name, value in self.arguments.items())
            raise UsageError(
                f"the environment cannot be built with {given}: {type(error).__name__}: {error}"
            ) from error


def _resolve(factory: Factory) -> Callable[..., Any]:
    target = _load(factory) if isinstance(factory, str) else factory
    if not callable(target):
        raise UsageError(
            f"the environment factory is a {type(target).__name__}, which cannot be called. "
            "Name a function or class that builds a new environment each time."
        )
    return target


def _load(name: str) -> Any:
    if name in TASKS:
        return import_paths.load(TASKS[name].path)
    prefix, colon, rest = name.partition(":")
    if not colon:
        raise UsageError(
            f"{unknown_name('environment', name, TASKS)} Others are named as "
            "pettingzoo:mpe2/simple_spread, gymnasium:Pendulum-v1 or path/to/file.py:NAME."
        )
    if prefix in _LIBRARIES:
        return _LIBRARIES[prefix](rest)
    if prefix.isidentifier() and ("/" in rest or "-" in rest):  # No Python name has these.
        raise unknown_name("environment library", prefix, _LIBRARIES)
    return import_paths.load(name)
