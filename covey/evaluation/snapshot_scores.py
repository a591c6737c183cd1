"""Scores a snapshot on an environment."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from covey.environments.adapters.workers import reusing_workers
from covey.environments.random_play import random_actions
from covey.environments.registry import EnvironmentSource, Factory, normalised, resolved
from covey.environments.spec_files import mismatch
from covey.errors import UsageError, refusing_exit
from covey.evaluation import video as filming
from covey.evaluation.play import UNFINISHED, copies_for, play, require_playable
from covey.evaluation.players import (
    Lineup,
    PlayerName,
    functions_among,
    load_player,
    require_players,
)
from covey.executors.episodes import COST, INFO, INFO_SUM, RETURN, TALLY, Episodes, means, named
from covey.runs import announcements, credential_file, stored_code
from covey.runs.migrations import descriptions
from covey.runs.snapshot_files import SnapshotDescription, frozen_player, locate, run_around
from covey.specs import BoxAction, MixedAction, TeamSpec
from covey.types import ByGroup, View

_ACTION_KIND_ARGUMENT = "continuous_actions"  # As mpe2 and the built-in tasks call it.


@refusing_exit()
@reusing_workers()
def evaluate(
    path: str | os.PathLike[str],
    environment_factory: Factory | None = None,
    env_args: Mapping[str, Any] | None = None,
    *,
    env_python: str | os.PathLike[str] | None = None,
    episodes: int = 100,
    seed: int = 0,
    random: bool = False,
    players: Mapping[str, PlayerName] | None = None,
    video: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Plays a snapshot without exploration noise. docs/snapshots.md lists the keys of the result.

    Args:
        path: a snapshot, or a run directory for its latest one.
        environment_factory: where to play. By default, where it was trained.
        env_args: the factory's arguments. On the training environment they add to the stored ones.
        env_python: its own Python, or "" for Covey's. The training environment has a stored one.
        episodes: how many to play.
        seed: for the environment.
        random: whether to score random play too, under the key "random".
        players: by group, who plays it in the snapshot's place.
        video: a file to film a few episodes into.
    """
    require_playable(episodes, seed)
    require_players(players or {}, "players")
    video_path = None if video is None else Path(video).expanduser()
    if video_path:
        filming.require_writable(video_path)
    match = Match(path, environment_factory, env_args or {}, players or {}, env_python)
    if video_path:
        match.film(video_path, seed)
    scores = _summary(match.play(episodes, seed))
    if random:
        scores["random"] = _summary(match.play(episodes, seed, at_random=True))
    return scores


class Match:
    """A snapshot, an environment that it fits, and the players of the other groups."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        factory: Factory | None,
        arguments: Mapping[str, Any],
        players: Mapping[str, PlayerName],
        python: str | os.PathLike[str] | None = None,
    ) -> None:
        folder = locate(path)
        description = SnapshotDescription.read(folder)
        frozen = description.frozen.keys() - players.keys()
        names = {group: frozen_player(folder, description, group) for group in frozen}
        stored = functions_among(names)
        if factory is None:
            stored["env"] = _stored_environment(description)
            _stored_arguments(folder, description, arguments)
        given = () if python is None else ("env_python",)
        if python is None:
            stays = factory is None or _is_its_own(description, factory, description.env_python)
            python = description.env_python if stays else ""
        announcements.announce(stored, description.code, given, os.fspath(python))
        others = {group: load_player(name) for group, name in {**names, **players}.items()}
        trained = description.team.separated().groups
        own = {name: x for name, x in trained.items() if name not in others}
        source = _named_source(folder, description, factory, arguments, os.fspath(python))
        source = dataclasses.replace(source, apart=[*trained])
        if description.untyped:
            groups = descriptions.frozen_groups(source, description.team, description.frozen)
            source = dataclasses.replace(source, groups={**groups, **source.groups})
        self._lineup = _fitted(Lineup(source, others), TeamSpec(own))
        from covey.runs.snapshots import Snapshot  # Bad input is refused before TensorFlow loads.

        self._snapshot = Snapshot(folder)

    def play(self, episodes: int, seed: int, at_random: bool = False) -> Episodes:
        with contextlib.closing(self._lineup.make(1, seed)) as environment:
            copies = copies_for(
                episodes, environment.spec, environment.vectorised, environment.most_copies
            )
        with contextlib.closing(self._lineup.make(copies, seed)) as environment:
            spec, rng = environment.spec, np.random.default_rng(seed)
            act = self._actor(spec, copies)
            played = play(
                environment,
                (lambda x: random_actions(spec, x, rng)) if at_random else act,
                episodes,
            )
        assert played is not None
        return played

    def film(self, path: Path, seed: int) -> None:
        lineup = dataclasses.replace(self._lineup, source=self._lineup.source.rendering())
        with contextlib.closing(lineup.make(1, seed)) as environment:
            filming.film(environment, self._actor(environment.spec, 1), path)

    def _actor(self, spec: TeamSpec, copies: int) -> Callable[[View], ByGroup]:
        return self._snapshot.actor(copies, {name: name for name in spec.groups})


def _summary(played: Episodes) -> dict[str, Any]:
    from scipy import stats

    summary, returns = means(played), played["mean_return"]
    mean, error, interval = summary["mean_return"], None, None
    if len(returns) > 1:
        error = float(stats.sem(returns))
        margin = error * float(stats.t.ppf(0.975, len(returns) - 1))
        interval = [mean - margin, mean + margin]
    return {
        "mean_return": mean,
        "standard_error": error,
        "interval": interval,
        "team_return": summary["team_return"],
        "group_returns": named(summary, RETURN),
        "episode_length": summary["length"],
        "episodes": summary["episodes"],
        "unfinished": int(sum(played.get(UNFINISHED, ()))),
        "costs": named(summary, COST),
        "tallies": named(summary, TALLY),
        "info": named(summary, INFO),
        "info_sums": named(summary, INFO_SUM),
    }


def _named_source(
    folder: Path,
    description: SnapshotDescription,
    factory: Factory | None,
    given: Mapping[str, Any],
    python: str,
) -> EnvironmentSource:
    if factory is None or _is_its_own(description, factory, python):
        factory = _stored_environment(description) if factory is None else factory
        arguments = _stored_arguments(folder, description, given)
        if description.untyped and not python:
            arguments = descriptions.retyped(arguments, resolved(factory))
    else:
        arguments = description.implied.get("env_args", {})
    return EnvironmentSource(
        stored_code.held(factory, python),
        {**arguments, **given},
        description.groups,
        python=python,
        older_reading=description.older_reading,
    )


def _is_its_own(description: SnapshotDescription, factory: Factory, python: str) -> bool:
    """The training environment is known by its code too, as after its file has moved."""
    if normalised(factory) == description.environment:
        return True
    used = description.code.get("env")
    if not (used and used.digest) or (python and not isinstance(normalised(factory), str)):
        return False
    return used.digest == stored_code.identified(factory, python).digest


def _stored_environment(description: SnapshotDescription) -> str:
    if description.environment is None:
        raise UsageError(
            "the snapshot's environment was built in Python in a way that cannot be stored. "
            "Name it with --env, or pass its factory."
        )
    return description.environment


def _stored_arguments(
    folder: Path, description: SnapshotDescription, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns those that are not `given`."""
    arguments = {name: x for name, x in description.env_args.items() if name not in given}
    if run := run_around(folder):
        arguments = credential_file.refilled(run, arguments)
    credential_file.require_complete(arguments, "give it to covey.evaluate in env_args")
    return arguments


def _fitted(lineup: Lineup, team: TeamSpec) -> Lineup:
    """Returns a lineup with the snapshot's kind of actions, or refuses one that does not fit."""
    continuous, source = _is_continuous(team), lineup.source
    spec = _spec_of(source)
    spec = TeamSpec({name: x for name, x in spec.groups.items() if name not in lineup.players})
    if _is_continuous(spec) != continuous and _ACTION_KIND_ARGUMENT not in source.arguments:
        arguments = {**source.arguments, _ACTION_KIND_ARGUMENT: continuous}
        switched = dataclasses.replace(source, arguments=arguments)
        with contextlib.suppress(UsageError):  # It may have no such argument.
            _spec_of(switched)
            lineup = dataclasses.replace(lineup, source=switched)
    if not (difference := mismatch(team, spec := _spec_of(lineup))):
        return lineup
    advice = "Pass the --env and --env-arg that give the spaces that it was trained on."
    mixed = any(isinstance(x.action, MixedAction) for t in (team, spec) for x in t.groups.values())
    if _is_continuous(spec) != continuous and _differ_only_in_actions(team, spec) and not mixed:
        kind = "continuous" if continuous else "discrete"
        advice = (
            f"Pass the --env-arg that makes its actions {kind}, "
            f"such as {_ACTION_KIND_ARGUMENT}={str(continuous).lower()}."
        )
    raise UsageError(f"the snapshot does not fit the environment, where {difference}. {advice}")


def _spec_of(source: EnvironmentSource | Lineup) -> TeamSpec:
    with contextlib.closing(source.make(1, seed=0)) as environment:
        return environment.spec


def _differ_only_in_actions(first: TeamSpec, second: TeamSpec) -> bool:
    def but_actions(team: TeamSpec) -> dict[str, Any]:
        return {name: (group.agents, group.observation) for name, group in team.groups.items()}

    return but_actions(first) == but_actions(second)


def _is_continuous(team: TeamSpec) -> bool:
    return any(isinstance(group.action, BoxAction) for group in team.groups.values())
