"""Who plays a group that is not being trained or scored: a snapshot, a function or chance."""

import abc
import dataclasses
import functools
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tree

from covey import import_paths
from covey.environments.actions import from_environment
from covey.environments.base import Environment
from covey.environments.conversion import MASK_KEY, seats_of
from covey.environments.random_play import random_actions
from covey.environments.registry import EnvironmentSource
from covey.environments.spec_files import counterpart, spaces_mismatch
from covey.environments.wrappers.frozen import Frozen, GroupActor
from covey.errors import UsageError, unknown_name
from covey.runs import snapshot_files, stored_code
from covey.runs.provenance import PLAYER, Code
from covey.runs.snapshot_files import SnapshotDescription
from covey.runs.source_digests import digest
from covey.specs import TeamSpec
from covey.types import View

if TYPE_CHECKING:
    from covey.runs.snapshots import Snapshot

RANDOM = "random"

# `RANDOM`, the path of a run or snapshot, a function, or a function's import path.
PlayerName = str | os.PathLike[str] | Callable[..., Any]


class Player(abc.ABC):
    @abc.abstractmethod
    def actor(self, spec: TeamSpec, group: str, num_copies: int, seed: int) -> GroupActor:
        """Returns what plays one group of `spec`, or raises `UsageError` if it cannot."""


class RandomPlayer(Player):
    def actor(self, spec: TeamSpec, group: str, num_copies: int, seed: int) -> GroupActor:
        alone = TeamSpec({group: spec.groups[group]})
        rng = np.random.default_rng([seed, *group.encode()])
        return lambda view: random_actions(alone, view, rng)[group]


@dataclasses.dataclass
class FunctionPlayer(Player):
    """Calls `function(observation, info)` for each agent that is playing."""

    function: Callable[..., Any]

    def actor(self, spec: TeamSpec, group: str, num_copies: int, seed: int) -> GroupActor:
        members, seats = spec.groups[group], seats_of(spec)

        def act(view: View) -> np.ndarray:
            actions = members.action.zeros(num_copies, members.size)
            for at in map(tuple, np.argwhere(view.present[group])):
                seen = tree.map_structure(lambda x, at=at: x[at].copy(), view.observation[group])
                seat, legal = seats[members.agents[at[1]]], None
                info = {"agent": seat.agent, "first": bool(view.first[group][at])}
                if members.masked:
                    legal = view.legal[group][at]
                    info[MASK_KEY] = legal.astype(np.int8)
                actions[at] = from_environment(seat, self.function(seen, info), legal)
            return actions

        return act


class SnapshotPlayer(Player):
    """Holds a snapshot's bytes, so that it reaches other hosts and outlasts its folder."""

    def __init__(self, folder: Path) -> None:
        self._name = str(folder)
        self._team = SnapshotDescription.read(folder).team.separated()
        self.files = snapshot_files.read_files(folder)

    @property
    def digest(self) -> str:
        """Of its weights, so that a copy has the same, and its run's next snapshot another."""
        return digest(
            *(x for name, x in sorted(self.files.items()) if name.startswith("variables"))
        )

    def actor(self, spec: TeamSpec, group: str, num_copies: int, seed: int) -> GroupActor:
        own = counterpart(self._team, group, spec.groups[group], self._name)
        if difference := spaces_mismatch(self._team.groups[own], spec.groups[group]):
            raise UsageError(f"{self._name} cannot play group {group!r}, which {difference}.")
        # A policy with a medium also reads what its other groups observe.
        seen = {name: name for name, x in self._team.groups.items() if spec.groups.get(name) == x}
        act = self._snapshot.actor(num_copies, seen | {own: group})
        return lambda view: act(view)[own]

    @functools.cached_property
    def _snapshot(self) -> "Snapshot":
        from covey.runs.snapshots import Snapshot  # Bad input is refused before TensorFlow loads.

        with tempfile.TemporaryDirectory() as folder:
            snapshot_files.write_files(Path(folder), self.files)
            try:
                return Snapshot(folder)
            except UsageError as error:
                raise UsageError(str(error).replace(folder, self._name)) from error

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_snapshot"}


def stored_name(player: PlayerName) -> str | None:
    """Returns a name that holds in any process and directory, or None if there is none."""
    if callable(player):
        return import_paths.path_of(player)
    if _is_path(player):
        return os.path.abspath(os.path.expanduser(player))
    return import_paths.absolute(str(player))


def identified(name: PlayerName, player: Player) -> Code:
    if isinstance(player, SnapshotPlayer):
        return Code(str(stored_name(name)), player.digest)
    return stored_code.identified(name)


def functions_among(players: Mapping[str, PlayerName]) -> dict[str, str]:
    """Returns the import paths, by role."""
    return {PLAYER + k: x for k, x in players.items() if isinstance(x, str) and not _is_path(x)}


def require_players(players: object, argument: str) -> None:
    """Checks the types of what a program passed as `argument`."""
    if not isinstance(players, Mapping):
        raise UsageError(f"{argument} should be a dict of players by group.")
    for group, player in players.items():
        if not (isinstance(player, str | os.PathLike) or callable(player)):
            raise UsageError(
                f"{argument}[{group!r}] is a {type(player).__name__}. A group has one player: "
                f'"{RANDOM}", the path of a run or a snapshot, or a function.'
            )


def load_player(player: PlayerName) -> Player:
    if player == RANDOM:
        return RandomPlayer()
    if not callable(player) and _is_path(player):
        return SnapshotPlayer(snapshot_files.locate(player))
    function = player if callable(player) else import_paths.load(str(player))
    if not callable(function):
        raise UsageError(f"the player {player} is not a function.")
    return FunctionPlayer(function)


def _is_path(player: str | os.PathLike[str]) -> bool:
    location, colon, name = os.fspath(player).rpartition(":")
    names_a_function = colon and name.replace(".", "_").isidentifier() and location
    return player != RANDOM and (not names_a_function or os.path.exists(os.path.expanduser(player)))


@dataclasses.dataclass(frozen=True)
class Lineup:
    """An environment together with the players of its frozen groups."""

    source: EnvironmentSource
    players: Mapping[str, Player] = dataclasses.field(default_factory=dict)

    def make(
        self, num_copies: int, seed: int, with_state: bool = False, workers: int = 0
    ) -> Environment:
        """Takes what `EnvironmentSource.make` does. The frozen groups are not in the spec."""
        source = dataclasses.replace(self.source, apart=[*self.source.apart, *self.players])
        environment = source.make(num_copies, seed, with_state, workers)
        if not self.players:
            return environment
        try:
            spec = environment.spec
            if unknown := self.players.keys() - spec.groups.keys():
                raise unknown_name("group", min(unknown), spec.groups)
            if len(self.players) == len(spec.groups):
                raise UsageError(
                    f"every group has another player: {', '.join(spec.groups)}. Leave one out, or "
                    "split one under [groups] in a config file."
                )
            actors = {x: each.actor(spec, x, num_copies, seed) for x, each in self.players.items()}
            return Frozen(environment, actors)
        except BaseException:
            environment.close()
            raise
