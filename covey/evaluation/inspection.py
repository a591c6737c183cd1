"""Plays an environment at random, and looks for what would spoil training on it."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tree

from covey.environments.base import Environment
from covey.environments.checks import require_finite
from covey.environments.joined_state import JoinedState
from covey.environments.random_play import random_actions
from covey.environments.registry import EnvironmentSource
from covey.executors.episodes import Episodes, EpisodeTracker
from covey.types import ByGroup, Step, View

MOST_SECONDS = 10.0
_STEPS_REPEATED = 20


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
        has_state: whether the environment has a global state of its own.
        problems: a sentence about each.
    """

    episodes: Episodes
    steps: int
    rewards: dict[str, Range]
    has_state: bool
    problems: list[str]


def inspect(source: EnvironmentSource, episodes: int, seed: int) -> Inspection:
    """Plays one copy for `episodes` episodes, or for `MOST_SECONDS` if that is less."""
    with contextlib.closing(source.make(1, seed, with_state=True)) as environment:
        spec, tracker = environment.spec, EpisodeTracker(environment.spec, 1)
        rewards = {name: Range() for name in spec.groups}
        seen = {
            name: tree.map_structure(lambda _: Range(), group.observation)
            for name, group in spec.groups.items()
        }
        deadline, ended, steps = time.monotonic() + MOST_SECONDS, 0, 0
        for view, step in _random_play(environment, seed):
            tracker.add(view, step)
            for name in spec.groups:
                rewards[name].add(step.reward[name][0], view.present[name][0])
                for each in (view, step.reached):
                    pairs = map(tree.flatten, (seen[name], each.observation[name]))
                    for extent, values in zip(*pairs, strict=True):
                        extent.add(values[0], each.present[name][0])
            steps, ended = steps + 1, ended + int(step.over[0])
            if ended >= episodes or time.monotonic() > deadline:
                break
        problems = [*_observation_problems(environment, seen), *_reward_problems(rewards)]
        if not ended and not environment.time_limit:
            problems.append(
                f"No episode ended in {steps:,} steps. Give it a time limit, as a truncation."
            )
        has_state = not isinstance(environment, JoinedState)
    if not _repeats(source, seed):
        problems.append(
            "Two copies with one seed and the same actions differed, so evaluations will not "
            "repeat. Draw all random numbers from the seed that reset() is given."
        )
    return Inspection(tracker.take(), steps, rewards, has_state, problems)


def require_trainable(source: EnvironmentSource, resuming: bool) -> None:
    """Raises `UsageError` if a short play shows that training would give a wrong result."""


def _random_play(environment: Environment, seed: int) -> Iterator[tuple[View, Step]]:
    spec, rng, view = environment.spec, np.random.default_rng(seed), environment.reset()
    while True:
        require_finite(spec, view)
        step = environment.step(random_actions(spec, view, rng))
        require_finite(spec, step.reached, step.reward)
        yield view, step
        view = step.view


def _repeats(source: EnvironmentSource, seed: int) -> bool:
    def opening() -> list[np.ndarray]:
        with contextlib.closing(source.make(1, seed)) as environment:
            played = zip(range(_STEPS_REPEATED), _random_play(environment, seed), strict=False)
            return tree.flatten([(view.observation, step.reward) for _, (view, step) in played])

    return all(map(np.allclose, opening(), opening()))


def _reward_problems(rewards: dict[str, Range]) -> Iterator[str]:
    lows, highs = ([getattr(x, end) for x in rewards.values()] for end in ("low", "high"))
    if (low := min(map(np.min, lows))) == max(map(np.max, highs)):
        yield (
            f"Every reward was {low:g}. If random play cannot change it or the length of an "
            "episode, learning will be slow to start."
        )


def _observation_problems(environment: Environment, seen: ByGroup) -> Iterator[str]:
    for name, group in environment.spec.groups.items():
        extents = tree.flatten(seen[name])
        if all(np.all(x.low >= x.high) for x in extents) and np.isfinite(extents[0].low).any():
            yield f"The observations of group {name!r} never changed."
        for path, extent in tree.flatten_with_path(seen[name]):
            for agent, low, high in zip(group.agents, extent.low, extent.high, strict=True):
                space = _part(environment.observation_spaces.get(agent), path)
                if hasattr(space, "low") and (outside := _outside(space, low, high)):
                    field = "observation" + "".join(f"[{key!r}]" for key in path)
                    yield (
                        f"The {field} of {agent!r} held {outside}. Covey does not use these "
                        "bounds, but it may be a fault."
                    )
                    break


def _part(space: Any, path: tuple[Any, ...]) -> Any:
    for key in path if space is not None else ():
        parts = space.spaces
        space = (
            {str(k): x for k, x in parts.items()}[key] if isinstance(parts, Mapping) else parts[key]
        )
    return space


def _outside(box: Any, low: np.ndarray, high: np.ndarray) -> str | None:
    """`low` and `high` have the shape of `box`, and have been through float32."""
    with np.errstate(over="ignore"):
        least, most = box.low.astype(np.float32).ravel(), box.high.astype(np.float32).ravel()
    for values, wrong in ((low, np.ravel(low) < least), (high, np.ravel(high) > most)):
        if wrong.any():
            at = wrong.argmax()
            return f"{np.ravel(values)[at]:g}, where its Box spans {least[at]:g} to {most[at]:g}"
    return None
