"""Reads a critic's `[..., outputs]`: one value, or the logits of that many atoms."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import trfl

from covey.losses import distributional


def mean(outputs: tf.Tensor) -> tf.Tensor:
    """Returns the `[...]` expected value of `[..., outputs]`."""
    if outputs.shape[-1] == 1:
        return outputs[..., 0]
    values = tf.reduce_sum(_probs(outputs) * distributional.atoms(outputs.shape[-1]), axis=-1)
    return tf.reshape(values, tf.shape(outputs)[:-1])


def lowest(estimates: Sequence[tf.Tensor]) -> tf.Tensor:
    """Returns, of some `[..., outputs]`, whichever has the lowest mean in each place."""
    found = estimates[0]
    for other in estimates[1:]:
        # By `where`, since XLA's minimum may drop a NaN.
        lower = (mean(other) < mean(found)) | tf.math.is_nan(mean(other))
        found = tf.where(lower[..., None], other, found)
    return found


def end_mass(logits: tf.Tensor) -> tf.Tensor:
    """Returns the `[...]` probability of the two outermost of `[..., atoms]`."""
    probs = _probs(logits)
    return tf.reshape(probs[:, 0] + probs[:, -1], tf.shape(logits)[:-1])


def quantiles(outputs: tf.Tensor, tail: float) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the `[...]` values below and above which `[..., outputs]` have `tail` at most."""
    count = outputs.shape[-1]
    if count == 1:
        return outputs[..., 0], outputs[..., 0]
    # XLA's cumulative sum is slower than this product.
    cumulative = _probs(outputs) @ np.triu(np.ones((count, count - 1), np.float32))
    passed = (tf.reduce_sum(tf.cast(cumulative <= x, tf.float32), -1) for x in (tail, 1 - tail))
    low, high = (tf.reshape(2 * x / (count - 1) - 1, tf.shape(outputs)[:-1]) for x in passed)
    return low, high


def _probs(logits: tf.Tensor) -> tf.Tensor:
    """Maps `[..., atoms]` to `[rows, atoms]`. In the loss's shape, XLA shares the exponentials."""
    return tf.nn.softmax(tf.reshape(logits, [-1, logits.shape[-1]]))


def td_loss(
    outputs: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor, next_outputs: tf.Tensor
) -> tf.Tensor:
    """Returns the `[...]` loss: half the squared TD error, or the categorical cross-entropy.

    Args:
        outputs: `[..., outputs]`, the online critic's.
        reward: `[...]`, in the critic's units.
        discount: `[...]`, with every factor of γ.
        next_outputs: `[..., outputs]`, the target critic's.
    """
    width = outputs.shape[-1]
    now, later = (tf.reshape(x, [-1, width]) for x in (outputs, next_outputs))
    step = tf.reshape(reward, [-1]), tf.reshape(discount, [-1])
    if width == 1:
        loss = trfl.td_learning(now[:, 0], *step, later[:, 0]).loss
    else:
        loss = distributional.categorical_td(now, *step, later)
    return tf.reshape(loss, reward.shape)


def td_error(
    outputs: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor, next_outputs: tf.Tensor
) -> tf.Tensor:
    """Returns `[...]` for what `td_loss` takes: the TD error, or the KL from the target."""
    width = outputs.shape[-1]
    if width == 1:
        return reward + discount * next_outputs[..., 0] - outputs[..., 0]
    step = tf.reshape(reward, [-1]), tf.reshape(discount, [-1])
    target = distributional.bellman_target(*step, tf.reshape(next_outputs, [-1, width]))
    entropy = tf.reshape(-tf.reduce_sum(tf.math.xlogy(target, target), axis=-1), reward.shape)
    return td_loss(outputs, reward, discount, next_outputs) - entropy
