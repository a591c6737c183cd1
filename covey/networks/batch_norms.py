"""The moving averages of the batch norms in a user's module."""

import contextlib
from collections.abc import Iterator

import sonnet as snt
import tensorflow as tf

from covey.networks.layers import modules_in


def start_variances_at_one(module: snt.Module) -> None:
    """Sonnet's start at 0, so each would magnify 316 times until its first update replaced that."""
    for layer in modules_in(module):
        if isinstance(layer, snt.BaseBatchNorm):
            variance = getattr(layer.moving_variance, "average", None)
            if variance is not None and not variance.numpy().any():
                variance.assign(tf.ones_like(variance))


@contextlib.contextmanager
def forgetting(module: snt.Module) -> Iterator[None]:
    """Inside, a call in training mode leaves the averages at its own batch's statistics."""
    layers = modules_in(module)
    for layer in layers:
        if isinstance(layer, snt.BaseBatchNorm):
            layer.moving_mean.reset()
            layer.moving_variance.reset()
    momenta = [(x, x.momentum) for x in layers if isinstance(x, tf.keras.layers.BatchNormalization)]
    try:
        for layer, _ in momenta:
            layer.momentum = 0.0
        yield
    finally:
        for layer, momentum in momenta:
            layer.momentum = momentum
