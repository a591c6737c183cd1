"""The categorical critic loss of Barth-Maron et al., "Distributed Distributional Deterministic
Policy Gradients", on atoms that are evenly spaced over [-1, 1]."""

import numpy as np
import tensorflow as tf

from covey.losses.clipping import clip


def atoms(count: int) -> tf.Tensor:
    return tf.constant(np.linspace(-1, 1, count), tf.float32)


def project(values: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
    """Returns m_k = Σ_j p_j · max(0, 1 - |clip(t_j) - z_k| / Δz), as `[rows, atoms]`.

    Each value splits its mass between its two nearest atoms, so the work is linear in the number
    of atoms. Acme's `l2_project` gives the same result in quadratic time.

    Args:
        values: `[rows, atoms]`, where the mass lies.
        probabilities: `[rows, atoms]`, the mass.
    """
    rows, count = probabilities.shape
    position = (clip(values, 1.0) + 1.0) * ((count - 1) / 2)
    below = tf.clip_by_value(tf.cast(position, tf.int32), 0, count - 2)
    beyond = (position - tf.cast(below, tf.float32))[..., None]
    shares = probabilities[..., None] * ([1.0, 0.0] + [-1.0, 1.0] * beyond)  # XLA stacks slowly.
    cells = below + count * tf.range(rows)[:, None]
    mass = tf.reshape(tf.math.unsorted_segment_sum(shares, cells, rows * count), [rows, count, 2])
    return mass[..., 0] + tf.pad(mass[:, :-1, 1], [[0, 0], [1, 0]])


def categorical_td(
    logits: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor, next_logits: tf.Tensor
) -> tf.Tensor:
    """Returns the `[rows]` cross-entropy from the projected Bellman target.

    Args:
        logits: `[rows, atoms]`, the online critic's.
        reward: `[rows]`, in the units of the atoms.
        discount: `[rows]`, with every factor of γ.
        next_logits: `[rows, atoms]`, the target critic's.
    """
    target = bellman_target(reward, discount, next_logits)
    return -tf.reduce_sum(target * tf.nn.log_softmax(logits), axis=-1)


def bellman_target(reward: tf.Tensor, discount: tf.Tensor, next_logits: tf.Tensor) -> tf.Tensor:
    """Returns `[rows, atoms]` probabilities without a gradient, for what `categorical_td` takes."""
    values = reward[:, None] + discount[:, None] * atoms(next_logits.shape[-1])
    return tf.stop_gradient(project(values, tf.nn.softmax(next_logits)))
