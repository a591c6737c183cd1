"""Returns and advantages over rollouts."""

import tensorflow as tf
import trfl

from covey.losses.masks import mean_weights_per_agent, zero_where_not
from covey.losses.returns import steps_ahead


def lambda_returns(
    reward: tf.Tensor,
    discount: tf.Tensor,
    next_value: tf.Tensor,
    goes_on: tf.Tensor,
    mix: float | tf.Tensor,
    steps: int = 0,
) -> tf.Tensor:
    """Returns y_t = r_t + Γ_t ((1 - λ) v'_t + λ y_{t+1}). GAE's advantage is y - v.

    Args:
        reward: `[batch, time, ...]`, as are the next three.
        discount: Γ, with γ in it.
        next_value: v', of the true view after each step.
        goes_on: bool, whether the next step belongs to the same life. If not, v' stands for it.
        mix: λ, a scalar.
        steps: if not 0, v' stands for whatever follows this many rewards.
    """
    time, perm = reward.shape[1], [1, 0, *range(2, len(reward.shape))]
    mixes = mix * tf.cast(goes_on, tf.float32)
    if 0 < steps < time:
        found = reward + discount * next_value
        for _ in range(steps - 1):
            later = (1 - mixes) * next_value + mixes * steps_ahead(found)
            found = reward + discount * later
        return found
    columns = [tf.transpose(x, perm) for x in (reward, discount, next_value, mixes)]
    found = trfl.multistep_forward_view(*(tf.reshape(x, [time, -1]) for x in columns), False)
    return tf.transpose(tf.reshape(found, columns[0].shape), perm)


def centred(advantage: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Gives each agent's real steps mean 0 and stddev 1. Both are `[batch, time, agent]`."""
    weights, advantage = mean_weights_per_agent(mask), zero_where_not(mask, advantage)
    gaps = advantage - tf.reduce_sum(weights * advantage, axis=[0, 1])
    stddev = tf.sqrt(tf.reduce_sum(weights * gaps**2, axis=[0, 1]))
    return zero_where_not(mask, gaps / (stddev + 1e-8))


def shifted(advantage: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Brings each agent's least real advantage to 0. Both are `[batch, time, agent]`."""
    least = tf.reduce_min(tf.where(mask, advantage, tf.float32.max), axis=[0, 1])
    return zero_where_not(mask, advantage - least)
