"""Brings rewards of any scale and offset to numbers near 1, without changing the task."""

from collections.abc import Iterator
from typing import Any

import sonnet as snt
import tensorflow as tf

from covey.networks.normalisers import RunningMoments
from covey.types import View


def baseline_share(view: View) -> tf.Tensor | float:
    """Returns τ for a `[batch, time]` view, as `[batch, time, 1]`: its time left, or else 1."""
    return 1.0 if isinstance(view.time_left, tuple) else view.time_left[..., None]


def lost_weight(discount: tf.Tensor, view: View, later: View) -> tf.Tensor:
    """Returns w = τ - Γ τ', for the `[batch, time, agent]` Γ between two `[batch, time]` views."""
    return baseline_share(view) - discount * baseline_share(later)


class RewardNormaliser(snt.Module):
    """Maps an n-step reward R with a `lost_weight` w to k · (R - w · b). Q becomes k · (Q - τ · b).

    With b = mean R / mean w, this is the usual k · (R - mean R) wherever w is constant. Where an
    episode ends early, the usual form would pay or charge the agent for ending it, and this does
    not. Until its first update it changes nothing.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name=name)
        self._reward = RunningMoments((), "reward")
        self._lost_weight = RunningMoments((), "lost_weight")
        self._shifted = RunningMoments((), "shifted")

    def update(self, reward: tf.Tensor, lost: tf.Tensor, mask: tf.Tensor) -> None:
        """Takes in raw R and w where the bool `mask` is true. All three have one shape."""
        self._reward.update(reward, mask)
        self._lost_weight.update(lost, mask)
        self._shifted.update(reward - lost * self._baseline(), mask)

    def mean_shift(self) -> tf.Tensor:
        """Returns what is taken from a reward on average."""
        return self._lost_weight.mean * self._baseline()

    def scale(self) -> tf.Tensor:
        """Returns k. Its bound keeps the rounding error of a constant reward small."""
        return 1 / (self._shifted.stddev() + 1e-4 * tf.abs(self._reward.mean))

    def __call__(self, reward: tf.Tensor, lost: tf.Tensor) -> tf.Tensor:
        """Standardises R, given w of the same shape. Clipping would lose rare, large rewards."""
        return self.scale() * (reward - lost * self._baseline())

    def raw_value(self, value: tf.Tensor, view: View) -> tf.Tensor:
        """Returns the `[batch, time, agent]` values of a view in the environment's reward."""
        return baseline_share(view) * self._baseline() + value / self.scale()

    def _baseline(self) -> tf.Tensor:
        # With γ = 1, an episode that has yet to terminate has no steady value.
        return tf.math.divide_no_nan(self._reward.mean, self._lost_weight.mean)


class GroupRewardNormaliser(snt.Module):
    """One `RewardNormaliser` for a group, or one for each agent. Tensors are `[..., agent]`."""

    def __init__(self, parameter_sets: int, name: str) -> None:
        super().__init__(name=name)
        self._normalisers = [RewardNormaliser(f"copy_{i}") for i in range(parameter_sets)]

    def update(self, reward: tf.Tensor, lost: tf.Tensor, mask: tf.Tensor) -> None:
        for each, *parts in self._shared_out(reward, lost, mask):
            each.update(*parts)

    def __call__(self, reward: tf.Tensor, lost: tf.Tensor) -> tf.Tensor:
        return tf.concat([each(*parts) for each, *parts in self._shared_out(reward, lost)], -1)

    def raw_value(self, value: tf.Tensor, view: View) -> tf.Tensor:
        return tf.concat([each.raw_value(x, view) for each, x in self._shared_out(value)], -1)

    def _shared_out(self, *tensors: tf.Tensor) -> Iterator[tuple[Any, ...]]:
        parts = (tf.split(tensor, len(self._normalisers), axis=-1) for tensor in tensors)
        return zip(self._normalisers, *parts, strict=True)
