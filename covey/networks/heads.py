"""A policy's last layer, which knows what distribution its outputs stand for."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import tensorflow as tf

from covey.networks.actions import saturation
from covey.networks.distributions import Categorical, Deterministic, Gaussian, Mixed
from covey.networks.layers import AgentLinear
from covey.specs import ActionSpec, BoxAction, DiscreteAction

HEAD = "head"
_LOG_STDDEV_RANGE = -5.0, 2.0


class Head(Protocol):
    """A Sonnet module with the name `HEAD`."""

    def __call__(self, hidden: tf.Tensor) -> tf.Tensor:
        """Maps `[batch, time, agent, feature]` to raw `[batch, time, agent, ...]` outputs."""

    def distribution(self, outputs: tf.Tensor, legal: tf.Tensor | None) -> Any:
        """Takes raw `[..., n]` outputs, and the bool `[..., options]` mask if there is one."""


# Takes a group's action, and its number of parameter sets.
HeadFactory = Callable[[ActionSpec, int], Head]


class LinearHead(AgentLinear):
    """Gives a deterministic action's numbers before they are squashed, and then its logits."""

    def __init__(self, action: ActionSpec, parameter_sets: int, gain: float = 0.1) -> None:
        super().__init__(action.size, parameter_sets, HEAD, gain)
        self._action = action

    def distribution(self, outputs: tf.Tensor, legal: tf.Tensor | None) -> Any:
        return _distribution(self._action, outputs, legal, Deterministic)


class DuelingHead(LinearHead):
    """Gives V + A - mean A for each option. Wang et al., "Dueling Network Architectures"."""

    def __init__(self, action: ActionSpec, parameter_sets: int) -> None:
        super().__init__(action, parameter_sets)
        self._value = AgentLinear(1, parameter_sets, "value", gain=0.1)

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        advantages = super().__call__(inputs)
        return self._value(inputs) + advantages - tf.reduce_mean(advantages, -1, keepdims=True)


class GaussianHead(AgentLinear):
    """Gives the means, the logarithms of σ, which does not depend on the input, and any logits."""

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
        assert action.box
        self._action, self._box = action, action.box
        self._max_mean, self._min_stddev = max_mean, min_stddev
        self._log_stddev = math.log(stddev - min_stddev)
        if learned:
            initial = tf.fill([parameter_sets, action.box.size], self._log_stddev)
            self._log_stddev = tf.Variable(initial, name="log_stddev")

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        mean, logits = tf.split(super().__call__(inputs), [self._box.size, -1], axis=-1)
        if self._max_mean:
            held = self._max_mean * tf.tanh(mean / self._max_mean)
            mean = tf.where(saturation(mean, self._box) > 0, held, mean)
        log_stddev = self._log_stddev
        if self._min_stddev:
            log_stddev = tf.math.log(self._min_stddev + tf.exp(log_stddev))
        return tf.concat([mean, tf.zeros_like(mean) + log_stddev, logits], axis=-1)

    def distribution(self, outputs: tf.Tensor, legal: tf.Tensor | None) -> Any:
        return _distribution(self._action, outputs, legal, _gaussian)


class ConditionalGaussianHead(AgentLinear):
    """Gives what `GaussianHead` does, with a bounded log σ that depends on the input."""

    def __init__(self, action: ActionSpec, parameter_sets: int) -> None:
        numbers = action.box.size if action.box else 0
        super().__init__(action.size + numbers, parameter_sets, HEAD, gain=0.01)
        self._action, self._numbers = action, numbers

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        mean, free, logits = tf.split(super().__call__(inputs), [*[self._numbers] * 2, -1], -1)
        low, high = _LOG_STDDEV_RANGE
        share = tf.sigmoid(free + math.log(-low / high))  # An output of 0 gives σ = 1.
        return tf.concat([mean, low + (high - low) * share, logits], axis=-1)

    def distribution(self, outputs: tf.Tensor, legal: tf.Tensor | None) -> Any:
        return _distribution(self._action, outputs, legal, _gaussian)


def _gaussian(outputs: tf.Tensor, box: BoxAction) -> Gaussian:
    mean, log_stddev = tf.split(outputs, 2, axis=-1)
    return Gaussian(mean, log_stddev, box)


def _distribution(
    action: ActionSpec,
    outputs: tf.Tensor,
    legal: tf.Tensor | None,
    of_numbers: Callable[[tf.Tensor, BoxAction], Any],
) -> Any:
    """Takes what a `Head`'s `distribution` does. Any logits are the last of the `outputs`."""
    if isinstance(action, BoxAction):
        return of_numbers(outputs, action)
    if isinstance(action, DiscreteAction):
        return Categorical(action.choices, outputs, legal)
    numbers, logits = tf.split(outputs, [-1, action.discrete.size], axis=-1)
    choices = Categorical(action.discrete.choices, logits, legal)
    return Mixed(of_numbers(numbers, action.box), choices)


def stochastic_head(
    action: ActionSpec, parameter_sets: int, stddev: float = 1.0, min_stddev: float = 0.0
) -> Head:
    """Returns logits' or a learned Gaussian's head, whose means start very near 0."""
    if isinstance(action, DiscreteAction):
        return LinearHead(action, parameter_sets, gain=0.01)
    return GaussianHead(
        action, parameter_sets, gain=0.01, stddev=stddev, learned=True, min_stddev=min_stddev
    )
