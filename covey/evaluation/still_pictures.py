"""Finds observed images that are never drawn, as when drawing waits for a `render_mode`."""

import collections
import contextlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tree

from covey.environments.base import Environment
from covey.environments.random_play import random_steps
from covey.environments.registry import EnvironmentSource
from covey.specs import TeamSpec
from covey.types import View

_STEPS_COMPARED = 64
_CHANGES_WHEN_DRAWN = 8  # Too many for chance, where there was none without rendering.
_STEPS_TO_BE_SURE = 1_000


class _Changes(NamedTuple):
    """By group, how often an image changed: within an agent's life, and at all."""

    within: collections.Counter[str]
    overall: collections.Counter[str]


def still_pictures(source: EnvironmentSource, spec: TeamSpec) -> str | None:
    """Returns the cause and the remedy, if the agents' images surely fail to show the game."""
    groups = [name for name in spec.groups if any(_are_images(spec, name))]
    if not groups:
        return None
    plain = _changes(source, groups)
    if not (still := [name for name in groups if not plain.within[name]]):
        return None
    with contextlib.suppress(Exception):  # It may be unable to render.
        drawn = _changes(source.rendering(), still, render=True)
        for name, (before, after) in itertools.product(still, zip(plain, drawn, strict=True)):
            if not before[name] and after[name] >= _CHANGES_WHEN_DRAWN:
                return (
                    f"the images that group {name!r} observes stand still, and move only when "
                    "the environment renders. Build it with render_mode='rgb_array' (--env-arg "
                    "render_mode=rgb_array), or draw them in every reset() and step()."
                )
    if not plain.overall and _is_blind(source):
        return (
            f"the images that group {still[0]!r} observes never changed in {_STEPS_TO_BE_SURE:,} "
            "steps, nor did any other observation, though the same actions earned different "
            "rewards. Draw them in every reset() and step(). Some environments do so only when "
            "they are built with render_mode='rgb_array'."
        )
    return None


def _changes(source: EnvironmentSource, groups: list[str], render: bool = False) -> _Changes:
    changes = _Changes(collections.Counter(), collections.Counter())
    with contextlib.closing(source.make(1, seed=0)) as environment:
        for view, step in itertools.islice(random_steps(environment, 0), _STEPS_COMPARED):
            if render:
                with contextlib.suppress(NotImplementedError):
                    environment.render()
            for name in groups:
                is_image = _are_images(environment.spec, name)
                for changed in itertools.compress(_changed(name, view, step.view), is_image):
                    changes.overall.update([name] * bool(changed.any()))
                    changes.within.update([name] * bool(changed[~step.view.first[name][0]].any()))
            if not render and all(changes.within[name] for name in groups):
                break
    return changes


def _is_blind(source: EnvironmentSource) -> bool:
    with contextlib.closing(source.make(1, seed=0)) as environment:
        spec = environment.spec
        for view, step in itertools.islice(random_steps(environment, 0), _STEPS_TO_BE_SURE):
            if any(x.any() for name in spec.groups for x in _changed(name, view, step.view)):
                return False
        return rewards_hide_a_state(environment, _STEPS_TO_BE_SURE)


def rewards_hide_a_state(environment: Environment, steps: int) -> bool:
    """Returns whether one copy pays differently for the same actions, as no matrix game does."""
    spec, rewards = environment.spec, set()
    if any(group.masked for group in spec.groups.values()):  # The masks may show the state.
        return False
    environment.reset()
    for _ in range(steps):
        step = environment.step(spec.blank_actions(1))
        rewards.add(b"".join(x.tobytes() for x in step.reward.values()))
        if len(rewards) > 1:
            return True
    return False


def _are_images(spec: TeamSpec, group: str) -> list[bool]:
    return [x.channel_axis is not None for x in tree.flatten(spec.groups[group].observation)]


def _changed(group: str, before: View, after: View) -> Iterator[np.ndarray]:
    """Yields bool `[agent]` for each array of the observation, given views of `[1, ...]`."""
    present = before.present[group][0] & after.present[group][0]
    arrays = (tree.flatten(view.observation[group]) for view in (before, after))
    for old, new in zip(*arrays, strict=True):
        yield present & (old != new).reshape(len(present), -1).any(-1)
