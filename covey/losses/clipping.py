"""A clip that hides no NaN."""

import tensorflow as tf


def clip(values: tf.Tensor, limit: float) -> tf.Tensor:
    """Keeps `values` of any shape within ±limit. Under XLA, `clip_by_value` makes a NaN a bound."""
    return tf.where(values > limit, limit, tf.where(values < -limit, -limit, values))
