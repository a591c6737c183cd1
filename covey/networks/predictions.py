"""How well class labels are predicted."""

import tensorflow as tf

from covey.networks import actions
from covey.networks.categorical import Categorical
from covey.specs import DiscreteAction


class Predictions:
    """Sums over an agent's labels that are not missing, each `[...]`.

    Attributes:
        count: of those labels.
        cross_entropy: in nats.
        correct: how many have the largest logit.
    """

    def __init__(self, spec: DiscreteAction, logits: tf.Tensor, labels: tf.Tensor) -> None:
        """`logits` and the one-hot `labels`, zero where missing, are `[..., all classes]`."""
        guesses = actions.as_vector(spec, actions.greedy_action(spec, logits, None))
        self.count = tf.reduce_sum(labels, axis=-1)
        self.cross_entropy = -Categorical(spec, logits, None).log_probability(labels)
        self.correct = tf.reduce_sum(guesses * labels, axis=-1)


def mean_entropy(spec: DiscreteAction, logits: tf.Tensor) -> tf.Tensor:
    """Returns `[...]`, the mean over the labels, for `[..., all classes]` logits."""
    return Categorical(spec, logits, None).entropy() / len(spec.choices)
