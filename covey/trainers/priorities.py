"""A trainer's side of prioritised replay: it weighs its critic's loss, and reports its errors."""

import tensorflow as tf
import tree

from covey.networks.layers import flatten
from covey.replay.priorities import RowErrors
from covey.types import IMPORTANCE, Experience, Nest


def importance_of(batch: Experience) -> Nest:
    """Returns the `[batch]` importance weights of `[batch, ...]` rows, or `()` if uniform."""
    return batch.extras.get(IMPORTANCE, ())


def weighed(values: tf.Tensor, importance: Nest) -> tf.Tensor:
    """Multiplies `[batch, ...]` losses or weights by what `importance_of` returns."""
    if isinstance(importance, tuple):
        return values
    return values * importance[(..., *[None] * (len(values.shape) - 1))]


def row_errors(errors: Nest, counted: Nest) -> RowErrors:
    """Takes a nest of `[batch, ...]` δ, and bool masks of those shapes in a like nest."""
    errors, counted = (
        tf.concat([flatten(x, keep=1) for x in tree.flatten(nest)], axis=1)
        for nest in (errors, counted)
    )
    sizes = tf.where(counted, tf.abs(errors), 0.0)
    count = tf.reduce_sum(tf.cast(counted, tf.float32), axis=1)
    return RowErrors(tf.reduce_max(sizes, axis=1), tf.reduce_sum(sizes, axis=1), count)
