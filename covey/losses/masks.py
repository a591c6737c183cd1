"""Keeps padding and absent agents out of losses and statistics."""

import tensorflow as tf
import tree

from covey.types import Nest


def mean_weights(mask: tf.Tensor) -> tf.Tensor:
    """Returns weights, shaped like the bool `mask`, whose weighted sum is a masked mean.

    Taken over the whole batch, they stay right when replicas each sum a part of it.
    """
    counted = tf.cast(mask, tf.float32)
    return counted / tf.maximum(tf.reduce_sum(counted), 1.0)


def mean_weights_per_agent(mask: tf.Tensor) -> tf.Tensor:
    """Returns weights that give the sum of each agent's masked mean.

    The bool `mask` is `[batch, time, agent, ...]`.
    """
    counted = tf.cast(mask, tf.float32)
    axes = [0, 1, *range(3, len(mask.shape))]
    return counted / tf.maximum(tf.reduce_sum(counted, axes, keepdims=True), 1.0)


def weighted_sum(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Returns a scalar for `values` and `weights` of one shape."""
    values.shape.assert_is_compatible_with(weights.shape)
    return tf.reduce_sum(values * weights)


def deviation(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Returns the scalar standard deviation of `values` where the bool `mask` of their shape is."""
    weights, values = mean_weights(mask), zero_where_not(mask, values)
    return tf.sqrt(weighted_sum(tf.square(values - weighted_sum(values, weights)), weights))


def zero_where_not(mask: tf.Tensor, nest: Nest) -> Nest:
    """Zeroes `[*mask.shape, ...]` tensors where the bool `mask` is false, whatever they hold."""

    def select(values: tf.Tensor) -> tf.Tensor:
        spread = mask[(..., *[None] * (len(values.shape) - len(mask.shape)))]
        return tf.where(spread, values, tf.zeros((), values.dtype))

    return tree.map_structure(select, nest)
