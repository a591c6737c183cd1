"""Multi-head attention of each agent over the others."""

import math
from typing import NamedTuple

import numpy as np
import sonnet as snt
import tensorflow as tf

from covey.networks.layers import AgentLinear, leaky_relu

_UNSEEN_SCORE = -1e9  # Finite, so that an agent who is alone meets no 0 / 0.


class Attended(NamedTuple):
    """What attention found. The first agent axis is who looks, and the second who is looked at.

    Attributes:
        context: `[batch, time, agent, width]`, zero for an agent who is alone or absent.
        weights: `[batch, time, agent, agent, head]`.
        scores: `[batch, time, agent, agent, head]`, query · key before any scaling.
    """

    context: tf.Tensor
    weights: tf.Tensor
    scores: tf.Tensor

    def entropy(self) -> tf.Tensor:
        """Returns `[batch, time, agent, head]`."""
        return -tf.reduce_sum(tf.math.xlogy(self.weights, self.weights), axis=3)


def pairs_of(present: tf.Tensor) -> tf.Tensor:
    """Returns who may look at whom, `[batch, time, agent, agent]`, for `[batch, time, agent]`."""
    return present[..., None] & present[..., None, :] & ~np.eye(present.shape[2], dtype=bool)


class Attention(snt.Module):
    """One set of weights serves the whole team. With `uniform`, all the others count alike."""

    def __init__(self, width: int, heads: int, uniform: bool = False) -> None:
        super().__init__(name="attention")
        self._heads, self._head_size, self._uniform = heads, width // heads, uniform
        self._query = snt.Linear(width, with_bias=False, name="query")
        self._key = snt.Linear(width, with_bias=False, name="key")
        self._value = AgentLinear(width, 1, "value")

    def __call__(self, askers: tf.Tensor, tellers: tf.Tensor, present: tf.Tensor) -> Attended:
        """Takes two codes of `[batch, time, agent, width]`, and a bool `[batch, time, agent]`."""
        pairs = pairs_of(present)[..., None]
        if self._uniform:
            scores = tf.zeros_like(pairs, tf.float32) + tf.zeros([self._heads])
        else:
            queries = self._by_head(snt.BatchApply(self._query, 3)(askers))
            keys = self._by_head(snt.BatchApply(self._key, 3)(tellers))
            # XLA fuses these broadcasts. As an einsum they are thousands of tiny matrix products.
            scores = tf.reduce_sum(queries[:, :, :, None] * keys[:, :, None], axis=-1)
        scaled = tf.where(pairs, scores / math.sqrt(self._head_size), _UNSEEN_SCORE)
        weights = tf.where(pairs, tf.nn.softmax(scaled, axis=3), 0.0)
        values = self._by_head(leaky_relu(self._value(tellers)))
        context = tf.reduce_sum(weights[..., None] * values[:, :, None], axis=3)
        return Attended(tf.reshape(context, [-1, *askers.shape[1:]]), weights, scores)

    def _by_head(self, codes: tf.Tensor) -> tf.Tensor:
        """Maps `[batch, time, agent, width]` to `[batch, time, agent, head, head size]`."""
        return tf.reshape(codes, [-1, *codes.shape[1:3], self._heads, self._head_size])
