"""Follows the episodes that count, with every agent in view, whoever plays it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from covey.environments.base import Environment
from covey.environments.wrappers.base import Wrapper
from covey.evaluation.play import LONGEST_EPISODE
from covey.types import ByGroup, Step, View


class Moment(NamedTuple):
    """The `[batch, ...]` step that some actions took from a view.

    Attributes:
        episode: int `[batch]`, numbered as `play` returns them.
        age: int `[batch]`, how many steps the episode had taken before.
        counted: bool `[batch]`, false for the copies that have played their share.
    """

    view: View
    actions: ByGroup
    step: Step
    episode: np.ndarray
    age: np.ndarray
    counted: np.ndarray


Watcher = Callable[[Moment], None]


class Watched(Wrapper):
    """Shows each step to the watchers, while `play` takes some `episodes` from it."""

    def __init__(self, inner: Environment, episodes: int, watchers: Sequence[Watcher]) -> None:
        super().__init__(inner, inner.spec)
        self._episodes, self._watchers = episodes, watchers

    def reset(self) -> View:
        self._episode, self._age = np.arange(self.num_copies), np.zeros(self.num_copies, int)
        self._view = self.inner.reset()
        return self._view

    def step(self, actions: ByGroup) -> Step:
        step, counted = self.inner.step(actions), self._episode < self._episodes
        for watch in self._watchers:
            watch(Moment(self._view, actions, step, self._episode, self._age, counted))
        self._view, self._age = step.view, np.where(step.over, 0, self._age + 1)
        following = self._episode + self.num_copies * step.over
        self._episode = np.where(self._age >= LONGEST_EPISODE, self._episodes, following)
        return step
