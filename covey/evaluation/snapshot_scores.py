"""Scores a snapshot on an environment."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from covey.environments.random_play import random_actions
from covey.environments.registry import EnvironmentSource, Factory, normalised
from covey.environments.spec_files import mismatch
from covey.errors import UsageError
from covey.evaluation.play import copies_for, play, require_playable
from covey.executors.episodes import COST, TALLY, means, named
from covey.runs.snapshot_files import SnapshotDescription, locate
from covey.specs import BoxAction, TeamSpec
from covey.types import ByGroup, View

_ACTION_KIND_ARGUMENT = "continuous_actions"  # As mpe2 and the built-in tasks call it.


def evaluate(
    path: str | os.PathLike[str],
    environment_factory: Factory | None = None,
    env_args: Mapping[str, Any] | None = None,
    *,
    episodes: int = 100,
    seed: int = 0,
    random: bool = False,
) -> dict[str, Any]:
    """Plays a snapshot without exploration noise.

    Args:
        path: a snapshot, or a run directory for its latest one.
        environment_factory: where to play. By default, where it was trained.
        env_args: the factory's arguments. On the training environment they add to the stored ones.
        episodes: how many to play.
        seed: for the environment.
        random: whether to score random play too, under the key "random".

    Returns:
        "mean_return" over agents, its "standard_error", "team_return", "group_returns",
        "episode_length", "episodes", and the environment's "costs" and "tallies" per episode.
    """
    require_playable(episodes, seed)
    description = SnapshotDescription.read(locate(path))
    source = _named_source(description, environment_factory, env_args or {})
    source, vectorised = _fitted(source, description.team)
    copies = copies_for(episodes, vectorised)

    def score(act: Callable[[View], ByGroup]) -> dict[str, Any]:
        with contextlib.closing(source.make(copies, seed)) as environment:
            played = play(environment, act, episodes)
        assert played is not None
        summary, returns = means(played), played["mean_return"]
        error = np.std(returns, ddof=1) / np.sqrt(len(returns)) if len(returns) > 1 else None
        return {
            "mean_return": summary["mean_return"],
            "standard_error": error and float(error),
            "team_return": summary["team_return"],
            "group_returns": {name: summary[f"return/{name}"] for name in description.team.groups},
            "episode_length": summary["length"],
            "episodes": summary["episodes"],
            "costs": named(summary, COST),
            "tallies": named(summary, TALLY),
        }

    scores = score(_snapshot_actor(path, copies))
    if random:
        rng = np.random.default_rng(seed)
        scores["random"] = score(lambda view: random_actions(description.team, view, rng))
    return scores


def _snapshot_actor(path: str | os.PathLike[str], copies: int) -> Callable[[View], ByGroup]:
    from covey.runs.snapshots import Snapshot  # Bad input is refused before TensorFlow loads.

    snapshot = Snapshot(path)
    memory = snapshot.initial_memory(copies)

    def act(view: View) -> ByGroup:
        nonlocal memory
        actions, memory = snapshot(view, memory)
        return actions

    return act


def _named_source(
    description: SnapshotDescription, factory: Factory | None, arguments: Mapping[str, Any]
) -> EnvironmentSource:
    if factory is not None and normalised(factory) != description.environment:
        return EnvironmentSource(factory, arguments, description.groups)
    if description.environment is None:
        raise UsageError(
            "the snapshot's environment was built in Python in a way that cannot be stored. "
            "Name it with --env, or pass its factory."
        )
    merged = {**description.env_args, **arguments}
    return EnvironmentSource(description.environment, merged, description.groups)


def _fitted(source: EnvironmentSource, team: TeamSpec) -> tuple[EnvironmentSource, bool]:
    """Returns a source with the snapshot's kind of actions, and whether it is vectorised."""
    continuous = _is_continuous(team)
    spec, vectorised = _inspect(source)
    if _is_continuous(spec) != continuous and _ACTION_KIND_ARGUMENT not in source.arguments:
        arguments = {**source.arguments, _ACTION_KIND_ARGUMENT: continuous}
        switched = dataclasses.replace(source, arguments=arguments)
        with contextlib.suppress(UsageError):  # It may have no such argument.
            (spec, vectorised), source = _inspect(switched), switched
    if not (difference := mismatch(team, spec)):
        return source, vectorised
    advice = "Pass the --env and --env-arg that give the spaces that it was trained on."
    if _is_continuous(spec) != continuous and _differ_only_in_actions(team, spec):
        kind = "continuous" if continuous else "discrete"
        advice = (
            f"Pass the --env-arg that makes its actions {kind}, "
            f"such as {_ACTION_KIND_ARGUMENT}={str(continuous).lower()}."
        )
    raise UsageError(f"the snapshot does not fit the environment, where {difference}. {advice}")


def _inspect(source: EnvironmentSource) -> tuple[TeamSpec, bool]:
    with contextlib.closing(source.make(1, seed=0)) as environment:
        return environment.spec, environment.vectorised


def _differ_only_in_actions(first: TeamSpec, second: TeamSpec) -> bool:
    def but_actions(team: TeamSpec) -> dict[str, Any]:
        return {name: (group.agents, group.observation) for name, group in team.groups.items()}

    return but_actions(first) == but_actions(second)


def _is_continuous(team: TeamSpec) -> bool:
    return any(isinstance(group.action, BoxAction) for group in team.groups.values())
