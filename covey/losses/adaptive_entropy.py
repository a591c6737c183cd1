"""LICA's entropy term."""

import tensorflow as tf

_LEAST_ENTROPY = 1e-3


def entropy_weight(coefficient: float, entropy: tf.Tensor) -> tf.Tensor:
    """Returns ξ / H for a scalar H. Weighted so, the entropy has the gradient of ξ log H."""
    return coefficient / tf.maximum(tf.stop_gradient(entropy), _LEAST_ENTROPY)
