"""A stochastic policy over discrete actions."""

import tensorflow as tf

from covey.networks import actions
from covey.specs import DiscreteAction


class Categorical:
    """An independent softmax for each choice of an action. Actions here are one-hot.

    Attributes:
        logits: `[..., action.size]`, before masking.
        log_probabilities: `[..., action.size]`, of each option within its choice.
        probabilities: `[..., action.size]`, zero for an illegal option.
    """

    def __init__(self, spec: DiscreteAction, logits: tf.Tensor, legal: tf.Tensor | None) -> None:
        """`logits` are `[..., spec.size]`, and the bool `legal` broadcasts to them."""
        self._spec = spec
        self.logits = logits
        parts = tf.split(actions.mask_logits(logits, legal), spec.choices, axis=-1)
        self.log_probabilities = tf.concat([tf.nn.log_softmax(part) for part in parts], axis=-1)
        self.probabilities = tf.exp(self.log_probabilities)

    def draw(self, noise: tf.Tensor) -> tf.Tensor:
        """Returns `[..., action.size]` actions for Gumbel noise of that shape."""
        chosen = actions.greedy_action(self._spec, self.log_probabilities + noise, None)
        return actions.as_vector(self._spec, chosen)

    def log_probability(self, action: tf.Tensor) -> tf.Tensor:
        """Returns `[...]` for `[..., action.size]` actions."""
        return tf.reduce_sum(action * self.log_probabilities, axis=-1)

    def entropy(self) -> tf.Tensor:
        """Returns `[...]`."""
        return -tf.reduce_sum(self.probabilities * self.log_probabilities, axis=-1)

    def kl(self, other: "Categorical") -> tf.Tensor:
        """Returns KL(self‖other), `[...]`. Both must have the same legal options."""
        gaps = self.log_probabilities - other.log_probabilities
        return tf.reduce_sum(self.probabilities * gaps, axis=-1)
