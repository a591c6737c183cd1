"""Plays an environment at random, and looks for what would spoil training on it."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tree

from covey.console import warn
from covey.environments.adapters.copies import SAME_TWICE
from covey.environments.adapters.running_statistics import wrapper_with_statistics
from covey.environments.base import Environment
from covey.environments.checks import require_finite
from covey.environments.random_play import random_steps
from covey.environments.registry import EnvironmentSource
from covey.errors import UsageError
from covey.evaluation.still_pictures import rewards_hide_a_state, still_pictures
from covey.executors.episodes import Episodes, EpisodeTracker
from covey.specs import TeamSpec
from covey.types import ByGroup, Nest

MOST_SECONDS = 10.0
_QUICK_STEPS = 64


class Range:
    """The least and the greatest values that each element has had."""

    def __init__(self) -> None:
        self.low: Any = np.inf
        self.high: Any = -np.inf

    def add(self, values: np.ndarray, where: np.ndarray) -> None:
        """Takes `[agent, ...]` values, which count where the bool `[agent]` is true."""
        where = where.reshape(-1, *[1] * (values.ndim - 1))
        self.low = np.minimum(self.low, np.where(where, values, np.inf))
        self.high = np.maximum(self.high, np.where(where, values, -np.inf))


@dataclasses.dataclass
class Inspection:
    """What random play showed.

    Attributes:
        episodes: those that ended.
        steps: how many were played.
        rewards: by group, each agent's range in a step.
        time_limit: the one that it declares.
        unchanging: the groups whose observations never changed.
        notes: a sentence on each choice that was made in reading it.
        problems: a sentence on each thing that is suspicious.
        faults: the cause and the remedy of each thing that is surely wrong.
    """

    episodes: Episodes
    steps: int
    rewards: dict[str, Range]
    time_limit: int | None
    unchanging: list[str]
    notes: list[str]
    problems: list[str]
    faults: list[str]


def inspect(source: EnvironmentSource, episodes: int, seed: int) -> Inspection:
    """Plays one copy for `episodes` episodes, or for `MOST_SECONDS` if that is less."""
    deadline = functools.cache(lambda: time.monotonic() + MOST_SECONDS)  # From the first step.
    found = _inspect(
        source, seed, lambda steps, ended: time.monotonic() > deadline() or ended >= episodes
    )
    if source.is_outside and source.examined().deterministic:
        found.notes.append("Its episodes differed only by the actions, whatever the seed.")
    found.problems += [*map(_never_changed, found.unchanging), *_reward_problems(found.rewards)]
    if not (len(found.episodes.get("length", ())) or found.time_limit):
        found.problems.append(
            f"No episode ended in {found.steps:,} steps. Give it a time limit, as a truncation."
        )
    return found


def require_trainable(source: EnvironmentSource, resuming: bool) -> None:
    """Raises `UsageError` if a short play shows that training would give a wrong result.

    It prints how the environment was read, and what is only suspicious. A run that has begun may
    go on in any case.
    """
    if not source.is_outside:
        return
    found = _inspect(source, 0, lambda steps, ended: steps >= _QUICK_STEPS)
    if found.faults and not resuming:
        raise UsageError(found.faults[0])
    unchanging = found.unchanging
    if len(unchanging) == len(found.rewards):  # A game without a state is no suspect.
        with contextlib.closing(source.make(1, seed=0)) as environment:
            unchanging = unchanging * rewards_hide_a_state(environment, _QUICK_STEPS)
    for remark in [*found.notes, *found.problems, *map(_never_changed, unchanging), *found.faults]:
        warn(f"about the environment: {remark}")


def _inspect(
    source: EnvironmentSource, seed: int, enough: Callable[[int, int], bool]
) -> Inspection:
    """`enough` takes the number of steps so far, and of the episodes that have ended."""
    with contextlib.closing(source.make(1, seed, with_state=True)) as environment:
        spec, tracker = environment.spec, EpisodeTracker(environment.spec, 1)
        rewards = {name: Range() for name in spec.groups}
        seen = {
            name: tree.map_structure(lambda _: Range(), group.observation)
            for name, group in spec.groups.items()
        }
        ended, steps, age, at_limit = 0, 0, 0, []
        for view, step in random_steps(environment, seed):
            require_finite(spec, view)
            require_finite(spec, step.reached, step.reward)
            tracker.add(view, step)
            for name in spec.groups:
                paid = view.present[name][0] | (step.reward[name][0] != 0)
                rewards[name].add(step.reward[name][0], paid)
                for each in (view, step.reached):
                    pairs = map(tree.flatten, (seen[name], each.observation[name]))
                    for extent, values in zip(*pairs, strict=True):
                        extent.add(values[0], each.present[name][0])
            steps, ended, age = steps + 1, ended + int(step.over[0]), age + 1
            if step.over[0]:
                if age == environment.time_limit and age > 1:
                    at_limit.append(any(x.any() for x in step.discount.values()))
                age = 0
            if enough(steps, ended):
                break
        problems = [*_observation_problems(environment, seen)]
    notes = [*environment.notes]
    if at_limit and not any(at_limit):
        notes.append(
            f"It ends its time limit of {environment.time_limit:,} steps with a termination, so "
            "nothing after it is valued. If the limit only cuts play short, return a truncation."
        )
    if source.is_outside:
        problems += source.examined().problems
    return Inspection(
        episodes=tracker.take(),
        steps=steps,
        rewards=rewards,
        time_limit=environment.time_limit,
        unchanging=[name for name in spec.groups if _is_constant(seen[name])],
        notes=notes,
        problems=problems,
        faults=[*_faults(source, spec)] if source.is_outside else [],
    )


def _faults(source: EnvironmentSource, spec: TeamSpec) -> Iterator[str]:
    if source.examined().reused:
        yield SAME_TWICE
    elif wrapper := wrapper_with_statistics(source.game_maker(), source.examined()):
        yield (
            f"{wrapper} keeps running statistics, so a score would depend on how many episodes "
            "are played, and no snapshot would hold them. Remove them: Covey normalises by "
            "itself, and keeps that in the snapshot."
        )
    if still := still_pictures(source, spec):
        yield still


def _reward_problems(rewards: dict[str, Range]) -> Iterator[str]:
    lows, highs = ([getattr(x, end) for x in rewards.values()] for end in ("low", "high"))
    if (low := min(map(np.min, lows))) == max(map(np.max, highs)):
        yield (
            f"Every reward was {low:g}. If random play cannot change it or the length of an "
            "episode, learning will be slow to start."
        )


def _is_constant(seen: Nest) -> bool:
    extents = tree.flatten(seen)
    return all(np.all(x.low >= x.high) for x in extents) and bool(np.isfinite(extents[0].low).any())


def _never_changed(group: str) -> str:
    return f"The observations of group {group!r} never changed."


def _observation_problems(environment: Environment, seen: ByGroup) -> Iterator[str]:
    for name, group in environment.spec.groups.items():
        for path, extent in tree.flatten_with_path(seen[name]):
            for agent, low, high in zip(group.agents, extent.low, extent.high, strict=True):
                bounds = environment.observation_bounds.get(agent, {}).get(path)
                if bounds and (outside := _outside(bounds, low, high)):
                    field = "observation" + "".join(f"[{key!r}]" for key in path)
                    yield (
                        f"The {field} of {agent!r} held {outside}. Covey does not use these "
                        "bounds, but it may be a fault."
                    )
                    break


def _outside(bounds: tuple[Any, Any], low: np.ndarray, high: np.ndarray) -> str | None:
    """`low` and `high` have the Box's shape, to which `bounds` broadcast, and were float32."""
    with np.errstate(over="ignore"):
        least, most = (np.broadcast_to(x, np.shape(low)).astype(np.float32).ravel() for x in bounds)
    for values, wrong in ((low, np.ravel(low) < least), (high, np.ravel(high) > most)):
        if wrong.any():
            at = wrong.argmax()
            return f"{np.ravel(values)[at]:g}, where its Box spans {least[at]:g} to {most[at]:g}"
    return None
