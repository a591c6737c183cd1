"""A policy's last layer, which knows what distribution its outputs stand for."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import tensorflow as tf

from covey.networks.distributions import Categorical, Deterministic, Gaussian
from covey.networks.layers import AgentLinear
from covey.specs import ActionSpec, DiscreteAction

HEAD = "head"


class Head(Protocol):
    """A Sonnet module with the name `HEAD`."""

    def __call__(self, hidden: tf.Tensor) -> tf.Tensor:
        """Maps `[batch, time, agent, feature]` to raw `[batch, time, agent, ...]` outputs."""

    def distribution(self, outputs: tf.Tensor, legal: tf.Tensor | None) -> Any:
        """Takes raw `[..., n]` outputs, and the bool `[..., action.size]` mask if there is one."""


# Takes a group's action, and its number of parameter sets.
HeadFactory = Callable[[ActionSpec, int], Head]


class LinearHead(AgentLinear):
    """Gives logits, or a deterministic action before its tanh."""

    def __init__(self, action: ActionSpec, parameter_sets: int, gain: float = 0.1) -> None:
        super().__init__(action.size, parameter_sets, HEAD, gain)
        self._action = action

    def distribution(self, outputs: tf.Tensor, legal: tf.Tensor | None) -> Any:
        if isinstance(self._action, DiscreteAction):
            return Categorical(self._action.choices, outputs, legal)
        return Deterministic(outputs)


class GaussianHead(AgentLinear):
    """Gives the means, and then the logarithms of σ, which does not depend on the input."""

    def __init__(
        self,
        action: ActionSpec,
        parameter_sets: int,
        gain: float = 0.1,
        *,
        stddev: float,
        learned: bool,
        min_stddev: float = 0.0,
        max_mean: float | None = None,
    ) -> None:
        """σ starts at `stddev`, and stays there unless it is `learned`, down to `min_stddev`."""
        super().__init__(action.size, parameter_sets, HEAD, gain)
        self._max_mean, self._min_stddev = max_mean, min_stddev
        self._log_stddev = math.log(stddev - min_stddev)
        if learned:
            initial = tf.fill([parameter_sets, action.size], self._log_stddev)
            self._log_stddev = tf.Variable(initial, name="log_stddev")

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        mean = super().__call__(inputs)
        if self._max_mean:
            mean = self._max_mean * tf.tanh(mean / self._max_mean)
        log_stddev = self._log_stddev
        if self._min_stddev:
            log_stddev = tf.math.log(self._min_stddev + tf.exp(log_stddev))
        return tf.concat([mean, tf.zeros_like(mean) + log_stddev], axis=-1)

    def distribution(self, outputs: tf.Tensor, legal: tf.Tensor | None) -> Gaussian:
        return Gaussian(*tf.split(outputs, 2, axis=-1))


def stochastic_head(
    action: ActionSpec, parameter_sets: int, stddev: float = 1.0, min_stddev: float = 0.0
) -> Head:
    """Returns logits' or a learned Gaussian's head, whose means start very near 0."""
    if isinstance(action, DiscreteAction):
        return LinearHead(action, parameter_sets, gain=0.01)
    return GaussianHead(
        action, parameter_sets, gain=0.01, stddev=stddev, learned=True, min_stddev=min_stddev
    )
