"""Multi-step returns over rows of replay."""

from typing import NamedTuple

import tensorflow as tf


class NStep(NamedTuple):
    """The target of step t is `reward + discount · value(view[last_step + 1])`.

    Attributes:
        reward: `[batch, time, agent]`, R = Σ_{k<n} γ^k (Π_{j<k} d_{t+j}) r_{t+k}.
        discount: `[batch, time, agent]`, Γ = γ^n Π_{j<n} d_{t+j}.
        last_step: int32 `[batch, time]`, t + n - 1.
    """

    reward: tf.Tensor
    discount: tf.Tensor
    last_step: tf.Tensor


def n_step(reward: tf.Tensor, discount: tf.Tensor, valid: tf.Tensor, gamma: float, n: int) -> NStep:
    """Sums up to `n` steps from every step, and fewer where the row's real steps end.

    Args:
        reward: `[batch, time, agent]`.
        discount: `[batch, time, agent]`, without γ.
        valid: bool `[batch, time]`, false on padding.
        gamma: γ.
        n: the longest horizon.
    """
    time = valid.shape[1]
    total, remaining = reward, gamma * discount
    last_step = tf.broadcast_to(tf.range(time), valid.shape)
    for k in range(1, min(n, time)):
        real = steps_ahead(valid, k)
        total += tf.where(real[..., None], remaining * steps_ahead(reward, k), 0.0)
        remaining *= tf.where(real[..., None], gamma * steps_ahead(discount, k), 1.0)
        last_step += tf.cast(real, tf.int32)
    return NStep(total, remaining, last_step)


def steps_ahead(values: tf.Tensor, steps: int = 1) -> tf.Tensor:
    """Shifts `[batch, time, ...]` so that step t holds step t + `steps`, or zero past the end."""
    return tf.concat([values[:, steps:], tf.zeros_like(values[:, :steps])], axis=1)
