"""A policy whose outputs are a utility for each option, so that its greedy action is the best."""

from typing import Any

import tensorflow as tf

from covey.networks.policy import DecentralisedPolicy
from covey.specs import TeamSpec


class UtilityPolicy(DecentralisedPolicy):
    """It carries how far to explore, which so reaches every executor with the weights.

    Attributes:
        epsilon: a scalar, the probability that an agent acts at random.
        temperature: a scalar. Above 0, an agent otherwise samples softmax(Q / temperature).
    """

    def __init__(self, spec: TeamSpec, **arguments: Any) -> None:
        super().__init__(spec, **arguments)
        self.epsilon = tf.Variable(1.0, trainable=False, name="epsilon")
        self.temperature = tf.Variable(0.0, trainable=False, name="temperature")
