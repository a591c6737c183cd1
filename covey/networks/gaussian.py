"""A stochastic policy over continuous actions."""

import math

import tensorflow as tf

from covey.networks.categorical import Categorical
from covey.specs import ActionSpec, BoxAction
from covey.types import Nest

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Gaussian:
    """The distribution of u, where the action is tanh(u). The tanh cancels in ratios and in KL.

    Attributes:
        mean: `[..., size]`.
        log_deviation: `[..., size]`.
    """

    def __init__(self, outputs: tf.Tensor) -> None:
        """`outputs` are `[..., 2 size]`: the means, and then the deviations' logarithms."""
        self.mean, self.log_deviation = tf.split(outputs, 2, axis=-1)

    def draw(self, noise: tf.Tensor) -> tf.Tensor:
        """Returns u for `[..., size]` standard normal noise."""
        return self.mean + tf.exp(self.log_deviation) * noise

    def log_probability(self, unsquashed: tf.Tensor) -> tf.Tensor:
        """Returns `[...]` for `[..., size]` values of u."""
        noise = (unsquashed - self.mean) * tf.exp(-self.log_deviation)
        return -tf.reduce_sum(0.5 * noise**2 + self.log_deviation + _LOG_ROOT_TWO_PI, axis=-1)

    def entropy(self) -> tf.Tensor:
        """Returns `[...]`."""
        return tf.reduce_sum(self.log_deviation + _LOG_ROOT_TWO_PI + 0.5, axis=-1)

    def kl(self, other: "Gaussian") -> tf.Tensor:
        """Returns KL(self‖other), `[...]`."""
        log_ratio = self.log_deviation - other.log_deviation
        gap = (self.mean - other.mean) * tf.exp(-other.log_deviation)
        return tf.reduce_sum(0.5 * (tf.math.expm1(2 * log_ratio) + gap**2) - log_ratio, axis=-1)


def distribution(spec: ActionSpec, outputs: tf.Tensor, legal: Nest) -> Categorical | Gaussian:
    """Takes a policy's `[..., n]` outputs, and a mask that broadcasts to them or else `()`."""
    if isinstance(spec, BoxAction):
        return Gaussian(outputs)
    return Categorical(spec, outputs, legal if spec.masked else None)
