"""Turns a policy's outputs into actions, and actions into the vectors that critics read."""

import tensorflow as tf

from covey.specs import ActionSpec, BoxAction, DiscreteAction

_ILLEGAL_LOGIT = -1e9  # Finite, so that a softmax never meets 0 / 0.


def mask_logits(logits: tf.Tensor, legal: tf.Tensor | None) -> tf.Tensor:
    """Rules out options. Both arguments are `[..., action.size]`."""
    return logits if legal is None else tf.where(legal, logits, _ILLEGAL_LOGIT)


def greedy_action(spec: ActionSpec, outputs: tf.Tensor, legal: tf.Tensor | None) -> tf.Tensor:
    """Returns the action without noise, for `[..., spec.size]` outputs and legal mask."""
    if isinstance(spec, BoxAction):
        return tf.tanh(outputs)
    parts = tf.split(mask_logits(outputs, legal), spec.choices, axis=-1)
    return tf.stack([tf.argmax(part, axis=-1, output_type=tf.int32) for part in parts], axis=-1)


def as_vector(spec: ActionSpec, action: tf.Tensor) -> tf.Tensor:
    """Returns float32 `[..., spec.size]` for `[..., n]` actions. Choices become one-hot."""
    if isinstance(spec, BoxAction):
        return action
    parts = [tf.one_hot(action[..., index], count) for index, count in enumerate(spec.choices)]
    return tf.concat(parts, axis=-1)


def relaxed_choice(spec: DiscreteAction, logits: tf.Tensor, straight_through: bool) -> tf.Tensor:
    """Returns the softmax of each choice in `[..., spec.size]` logits.

    With Gumbel noise in the logits, this is the Gumbel-softmax. With `straight_through`, its value
    is the one-hot choice, as in replay, and only its gradient is the softmax's.
    """
    soft = tf.concat([tf.nn.softmax(x) for x in tf.split(logits, spec.choices, axis=-1)], axis=-1)
    if not straight_through:
        return soft
    return soft + tf.stop_gradient(as_vector(spec, greedy_action(spec, logits, None)) - soft)


def gumbel_noise(shape: tf.TensorShape, seed: tf.Tensor) -> tf.Tensor:
    """Returns standard Gumbel draws for an int64 `[2]` seed."""
    uniform = tf.random.stateless_uniform(shape, seed, minval=1e-7, maxval=1 - 1e-7)
    return -tf.math.log(-tf.math.log(uniform))
