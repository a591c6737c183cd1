"""The rules of ReF-ER.

Novati and Koumoutsakos, "Remember and Forget for Experience Replay".
"""

import tensorflow as tf

_SMALLEST_BETA = 1e-4


def is_near(log_ratio: tf.Tensor, c_max: tf.Tensor) -> tf.Tensor:
    """Returns where 1 / c_max < ρ < c_max, for log ρ of any shape and a scalar c_max."""
    return tf.abs(log_ratio) < tf.math.log(c_max)


def kl_weight(beta: tf.Tensor) -> tf.Tensor:
    """Returns the KL's weight in β · loss + (1 - β) · KL once divided by β, of any shape."""
    return (1 - beta) / tf.maximum(beta, _SMALLEST_BETA)


def next_beta(beta: tf.Tensor, far_fraction: tf.Tensor, limit: float, rate: float) -> tf.Tensor:
    """Moves β towards 0 where too many samples are far, else towards 1. Both have one shape."""
    return (1 - rate) * beta + tf.where(far_fraction > limit, 0.0, rate)


def annealing_factor(updates: tf.Tensor, rate: float) -> tf.Tensor:
    """Returns what multiplies c_max - 1 and the learning rates, for an int64 scalar count."""
    return 1 / (1 + rate * tf.cast(updates, tf.float32))
