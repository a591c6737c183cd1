"""The distribution of tanh(u), for u ~ N(mean, deviation² I) with a fixed deviation."""

import math

import tensorflow as tf


def log_probability(unsquashed: tf.Tensor, mean: tf.Tensor, deviation: float) -> tf.Tensor:
    """Returns the `[...]` log density at tanh(u), for `[..., size]` u and mean."""
    noise = (unsquashed - mean) / deviation
    gaussian = -0.5 * tf.square(noise) - math.log(deviation * math.sqrt(2 * math.pi))
    # log(1 - tanh² u), in a form that stays finite where the tanh rounds to ±1.
    log_slope = 2 * (math.log(2) - unsquashed - tf.nn.softplus(-2 * unsquashed))
    return tf.reduce_sum(gaussian - log_slope, axis=-1)


def kl_divergence(mean: tf.Tensor, other_mean: tf.Tensor, deviation: float) -> tf.Tensor:
    """Returns `[...]` for two `[..., size]` means. The tanh, being one-to-one, changes nothing."""
    return tf.reduce_sum(tf.square(mean - other_mean), axis=-1) / (2 * deviation**2)
