"""From what a user typed to a batched environment. Libraries are imported only when needed."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import tree

from covey import import_paths
from covey.environments import arguments as argument_checks
from covey.environments import credentials
from covey.environments.adapters import libraries
from covey.errors import UsageError, about, unknown_name
from covey.settings import Ambiguous

if TYPE_CHECKING:
    from covey.environments.adapters.game import Game
    from covey.environments.adapters.independence import Independence
    from covey.environments.base import Environment

Factory = str | Callable[..., Any]

AS_TEAM = "as_team"  # The one argument that is for Covey, and never reaches the factory.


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
    "merging": Task(
        "covey.environments.tasks.merging:Merging",
        "one agent must tell which drivers will yield, which comes as labels",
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

_LIBRARIES: dict[str, Callable[[str], Any]] = {
    "gymnasium": libraries.gymnasium_factory,
    "lbforaging": functools.partial(libraries.grid_world_factory, "lbforaging"),
    "mamujoco": libraries.mamujoco_factory,
    "pettingzoo": libraries.pettingzoo_factory,
    "rware": functools.partial(libraries.grid_world_factory, "rware"),
}


_MOST_REMEMBERED = 64
_examined: dict[tuple[Any, str], tuple[Any, "Independence"]] = {}


def normalised(factory: Factory) -> Factory:
    """Returns a name for `factory` that holds in any process and directory, if it has one."""
    if isinstance(factory, str):
        return import_paths.absolute(factory)
    return import_paths.path_of(factory) or factory


def short_name(name: str) -> str:
    """Returns an environment's name without the folders of its file, for titles and paths."""
    location, _, attribute = name.rpartition(":")
    return f"{os.path.basename(location)}:{attribute}" if location.endswith(".py") else name


@dataclasses.dataclass(frozen=True)
class EnvironmentSource:
    """Everything that is needed to build an environment again.

    Attributes:
        factory: a name as `--env` takes it, or a callable.
        arguments: the factory's keyword arguments.
        groups: agent ids by group name. Agents that it leaves out are grouped by their prefix.
        independence: what keeps its copies independent. By default it is found out.
    """

    factory: Factory
    arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    groups: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    independence: "Independence | None" = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "arguments", typed_arguments(self.factory, self.arguments))

    @property
    def is_outside(self) -> bool:
        """Whether it needs an adapter, as all but a `VectorisedTask` do."""
        from covey.environments.vectorised import VectorisedTask

        factory = resolved(self.factory)
        return not (isinstance(factory, type) and issubclass(factory, VectorisedTask))

    def make(
        self, num_copies: int, seed: int, with_state: bool = False, workers: int = 0
    ) -> "Environment":
        """Builds the copies. With `with_state` their views carry a global state.

        With `workers`, that many processes share the copies of an outside environment. Copies
        that would disturb each other get a process each in any case.
        """
        from covey.environments.wrappers.joined_state import JoinedState
        from covey.environments.wrappers.regrouped import Regrouped

        environment = self._make_plain(num_copies, seed, with_state, workers)
        # The state is joined first, so that its layout does not depend on the user's groups. But
        # with agents in other alphabets it follows them: a stored run may name groups that Covey
        # once found by itself, and its critic reads the state in their order.
        regroup_first = not all(str(x).isascii() for x in tree.flatten(self.groups))
        try:
            if regroup_first:
                environment = Regrouped(environment, self.groups)
            if with_state and environment.spec.state is None:
                environment = JoinedState(environment)
            if self.groups and not regroup_first:
                environment = Regrouped(environment, self.groups)
        except UsageError:
            environment.close()
            raise
        return environment

    def rendering(self) -> "EnvironmentSource":
        """Returns the source with `render_mode` set for frames, if its factory takes one."""
        from covey.environments.base import RGB_ARRAY

        named, takes_any = argument_checks.keywords_of(resolved(self.factory))
        drawn = dataclasses.replace(self, arguments={**self.arguments, "render_mode": RGB_ARRAY})
        if "render_mode" in named or takes_any:
            with contextlib.suppress(UsageError):  # It may hand its arguments to one that does not.
                drawn.make(1, seed=0).close()
                return drawn
        return self

    def game_maker(self) -> Callable[[], "Game"]:
        """Returns what builds one copy of an outside environment, in this process or another."""
        return dataclasses.replace(self, factory=import_paths.portable(self.factory))._game

    def examined(self) -> "Independence":
        """Examines an outside environment once in a process, before any copy is at work there."""
        from covey.environments.adapters.independence import examine

        if self.independence is not None:
            return self.independence
        # A library's factory is made anew each time. A file's is new only after an edit.
        by_library = isinstance(self.factory, str) and self.factory.partition(":")[0] in _LIBRARIES
        factory = self.factory if by_library else resolved(self.factory)
        key = factory if by_library else id(factory), repr(sorted(self.arguments.items()))
        _, found = _examined.pop(key, None) or (factory, examine(self.game_maker()))
        _examined[key] = factory, found  # Keeping the factory keeps its id from another.
        if len(_examined) > _MOST_REMEMBERED:
            del _examined[next(iter(_examined))]
        return found

    def _make_plain(
        self, num_copies: int, seed: int, with_state: bool, workers: int
    ) -> "Environment":
        if not self.is_outside:
            task = functools.partial(resolved(self.factory), num_copies, seed, with_state)
            return task(**self._accepted_by(task))

        from covey.environments.adapters.copies import Copies
        from covey.environments.adapters.pool import MOST_WORKERS, Pool
        from covey.environments.adapters.seeding import seeds_for

        seeds, found = seeds_for(num_copies, seed), self.examined()
        workers = num_copies if found.seeding.alone else workers
        if found.seeding.alone and workers > MOST_WORKERS:
            raise UsageError(
                f"each copy of this environment needs a process, so it takes up to {MOST_WORKERS} "
                f"copies, not {num_copies:,}."
            )
        make = functools.partial(
            Copies, self.game_maker(), with_state=with_state, seeding=found.seeding
        )
        environment = Pool(make, seeds, workers) if workers else make(seeds)
        environment.independence, environment.most_copies = found, found.most_copies
        environment.notes += found.notes
        return environment

    def _game(self) -> "Game":
        from covey.environments.adapters.detection import as_game

        factory = resolved(self.factory)
        built = self._call(factory, self._accepted_by(factory))
        return as_game(built, self.arguments.get(AS_TEAM))

    def _accepted_by(self, factory: Callable[..., Any]) -> dict[str, Any]:
        arguments = dict(self.arguments)
        if (as_team := arguments.pop(AS_TEAM, None)) not in (True, False, None):
            problem = f"environment argument {AS_TEAM} = {as_team!r}: it should be true or false"
            raise UsageError(problem).about(AS_TEAM)
        return argument_checks.accepted(factory, arguments)

    def _call(self, factory: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
        try:
            return factory(**arguments)
        except (AssertionError, TypeError, ValueError) as error:
            # These are how environments reject a value. With no value to blame, it is a fault.
            if isinstance(error, UsageError) or not arguments:
                raise
            given = ", ".join(f"{name}={x!r}" for name, x in credentials.hidden(arguments).items())
            cause = f"the environment cannot be built with {given}: {type(error).__name__}: {error}"
            shown = credentials.scrubbed(cause, arguments)
            raise UsageError(shown) from (error if shown == cause else None)


def typed_arguments(factory: Factory, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """Lets the factory's signature decide what a flag such as `max_cycles=1,500` meant."""
    if not any(isinstance(value, Ambiguous) for value in arguments.values()):
        return arguments  # Nothing is imported.
    return argument_checks.as_parameter_types(resolved(factory), arguments)


def resolved(factory: Factory) -> Callable[..., Any]:
    """Returns the function or class that builds the environment."""
    with about("env"):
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
            "pettingzoo:mpe2/simple_spread, gymnasium:Pendulum-v1 or path/to/file.py:NAME. "
            "`covey list` shows every form."
        )
    if prefix in _LIBRARIES:
        return _LIBRARIES[prefix](rest)
    if prefix.isidentifier() and ("/" in rest or "-" in rest):  # No Python name has these.
        raise unknown_name("environment library", prefix, _LIBRARIES)
    return import_paths.load(name)
