"""Makes some groups a part of the environment, so that any agent can train against them."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from covey.environments.base import Environment
from covey.environments.signals import FROZEN, INFO
from covey.environments.wrappers.base import Wrapper, converted_step, converted_view
from covey.types import Array, ByGroup, Step, View

# Maps a `[batch, ...]` view of the whole team to one group's `[batch, agent, ...]` actions.
GroupActor = Callable[[View], Array]


class Frozen(Wrapper):
    """Lets `actors` play their groups, and shows only the others. The state stays whole."""

    def __init__(self, inner: Environment, actors: Mapping[str, GroupActor]) -> None:
        shown = {name: group for name, group in inner.spec.groups.items() if name not in actors}
        super().__init__(inner, dataclasses.replace(inner.spec, groups=shown))
        # The rivals may be the ones who are frozen.
        self.cooperative, self.constant_sum = inner.cooperative or None, False
        self._actors = actors

    def reset(self) -> View:
        self._whole = self.inner.reset()
        return converted_view(self._whole, self._shown)

    def step(self, actions: ByGroup) -> Step:
        before = self._whole
        step = self.inner.step(actions | {name: act(before) for name, act in self._actors.items()})
        self._whole = step.view
        shown = converted_step(step, self._shown)
        if INFO in step.extras:
            shown.extras[INFO] = self._numbers_apart(step.extras[INFO])
        shown.extras[FROZEN] = {x: (step.reward[x], before.present[x]) for x in self._actors}
        return shown

    def _numbers_apart(self, numbers: Mapping[str, ByGroup]) -> dict[str, ByGroup]:
        """Names a frozen group's numbers GROUP/KEY, lest its wins count as the learners'."""
        apart: dict[str, ByGroup] = {}
        for key, by_group in numbers.items():
            for group, values in by_group.items():
                if not np.isnan(values).all():
                    name = f"{group}/{key}" if group in self._actors else key
                    apart.setdefault(name, {})[group] = values
        return apart

    def _shown(self, by_group: ByGroup) -> ByGroup:
        return {name: values for name, values in by_group.items() if name not in self._actors}
