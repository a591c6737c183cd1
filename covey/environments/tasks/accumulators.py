"""A task whose hidden quantities come as labels."""

from collections.abc import Mapping

import numpy as np

from covey.environments.conversion import to_environment
from covey.environments.vectorised import VectorisedTask
from covey.specs import ArraySpec, BoxAction, DiscreteAction, GroupSpec
from covey.types import ByGroup

_NODES, _CLASSES, _LENGTH = 5, 10, 10
_EDGE, _LARGEST_CHANGE = 0.999, 0.6
_LABELLED = {f"node_{index + 1}": index for index in range(1, _NODES)}


class Accumulators(VectorisedTask):
    """Nodes drift at random. The agent sees only their last changes, and guesses their mean class.

    Attributes:
        position: `[batch, node, 2]`.
    """

    label_classes: Mapping[str, int] = dict.fromkeys(_LABELLED, _CLASSES)

    def __init__(
        self,
        num_copies: int,
        seed: int,
        with_state: bool = False,
        *,
        continuous_actions: bool = False,
    ) -> None:
        self._action = (
            BoxAction((1,), (0.0,), (_CLASSES - 1.0,))
            if continuous_actions
            else DiscreteAction((), (_CLASSES,), (0,))
        )
        group = GroupSpec(("agent",), ArraySpec((2 * _NODES,)), self._action)
        super().__init__(num_copies, seed, {"agent": group}, None, _LENGTH)
        self.position = np.zeros((num_copies, _NODES, 2))
        self._change = np.zeros_like(self.position)

    def restart(self, copies: np.ndarray) -> None:
        self.position[copies], self._change[copies] = -_EDGE, 0

    def advance(self, actions: ByGroup) -> ByGroup:
        guess = to_environment(self._action, actions["agent"]).reshape(self.num_copies)
        reward = -np.abs(self._classes().mean(axis=1) - guess)
        moved = self.position + self.rng.uniform(0, _LARGEST_CHANGE, self.position.shape)
        moved = np.minimum(moved, _EDGE)
        self.position, self._change = moved, moved - self.position
        return self.for_each_agent(reward)

    def terminated(self) -> np.ndarray:
        return self.elapsed >= _LENGTH

    def observe(self) -> ByGroup:
        return {"agent": self._change.reshape(self.num_copies, 1, -1).astype(np.float32)}

    def labels(self) -> dict[str, ByGroup]:
        classes = self._classes()
        return {name: {"agent": classes[:, node, None]} for name, node in _LABELLED.items()}

    def _classes(self) -> np.ndarray:
        """Returns int `[batch, node]`: which of the equal bins of [-1, 1] holds each one's mean."""
        return ((self.position.mean(axis=-1) + 1) * _CLASSES / 2).astype(np.int64)
