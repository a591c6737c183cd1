"""What one group's policy learns from. Tensors are `[batch, time, agent, ...]`."""

from typing import NamedTuple

import tensorflow as tf

from covey.networks.distributions import Stochastic
from covey.networks.group_policy import PolicyInputs


class PolicyBatch(NamedTuple):
    """A whole batch, or a minibatch of it.

    Attributes:
        action: numbers from before they were squashed, and then one-hot choices.
    """

    inputs: PolicyInputs
    action: tf.Tensor
    behaviour_log_prob: tf.Tensor
    advantage: tf.Tensor

    def ratio(self, policy: Stochastic) -> tf.Tensor:
        """Returns π(a) / π_old(a). It is 1 in an empty slot, where it could overflow."""
        log_ratio = policy.log_prob(self.action) - self.behaviour_log_prob
        return tf.exp(tf.where(self.inputs.present, log_ratio, 0.0))


def mean_per_set(totals: tf.Tensor, counts: tf.Tensor, parameter_sets: int) -> tf.Tensor:
    """Returns `[parameter set]` means, for `[batch, time, agent]` totals and their counts.

    A bool mask serves as counts of 1.
    """
    counts = tf.cast(counts, tf.float32)
    by_set = (
        tf.reshape(x, [-1, parameter_sets]) for x in (tf.where(counts > 0, totals, 0.0), counts)
    )
    total, count = (tf.reduce_sum(x, axis=0) for x in by_set)
    return total / tf.maximum(count, 1.0)
