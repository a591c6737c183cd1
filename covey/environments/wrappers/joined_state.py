"""A global state for environments that have none."""

import dataclasses

import numpy as np
import tree

from covey.environments.base import Environment
from covey.environments.wrappers.base import Wrapper
from covey.specs import ArraySpec, TeamSpec
from covey.types import ByGroup, Step, View


class JoinedState(Wrapper):
    """Joins every agent's observation into one vector, in the order of groups and agents."""

    def __init__(self, inner: Environment) -> None:
        blank = _joined(inner.spec, inner.spec.blank_view(1))
        state = ArraySpec(blank.shape[1:], blank.dtype.name)
        super().__init__(inner, dataclasses.replace(inner.spec, state=state))
        self.has_own_state = False

    def reset(self) -> View:
        return self._with_state(self.inner.reset())

    def step(self, actions: ByGroup) -> Step:
        step = self.inner.step(actions)
        reached = self._with_state(step.reached)
        view = reached if step.view is step.reached else self._with_state(step.view)
        return step._replace(reached=reached, view=view)

    def _with_state(self, view: View) -> View:
        return view._replace(state=_joined(self.spec, view))


def _joined(spec: TeamSpec, view: View) -> np.ndarray:
    """Returns `[batch, size]` from a view of `[batch, agent, ...]`: uint8 if all of it is."""
    arrays = tree.flatten(view.observation)
    if all(array.dtype == np.uint8 for array in arrays):
        return np.concatenate([array.reshape(len(array), -1) for array in arrays], -1)
    parts = []
    for name, group in spec.groups.items():
        leaves = zip(
            tree.flatten(group.observation), tree.flatten(view.observation[name]), strict=True
        )
        features = np.concatenate([_features(*leaf) for leaf in leaves], -1, dtype=np.float32)
        features[~view.present[name]] = 0  # A blank category would read as a real one.
        parts.append(features.reshape(len(features), -1))
    return np.concatenate(parts, -1)


def _features(spec: ArraySpec, array: np.ndarray) -> np.ndarray:
    """Returns `[batch, agent, size]` quantities from `[batch, agent, *spec.shape]`."""
    flat = array.reshape(*array.shape[:2], -1)
    if spec.dtype == "uint8":
        return flat / np.float32(255)
    if spec.dtype == "int32":
        ranges = zip(spec.start, spec.categories, strict=True)
        values = np.concatenate([np.arange(start, start + count) for start, count in ranges])
        return np.repeat(flat, spec.categories, axis=-1) == values
    return flat
