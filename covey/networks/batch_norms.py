"""The moving averages of the batch norms in a user's module."""

import contextlib
from collections.abc import Iterator

import sonnet as snt
import tensorflow as tf

from covey.networks.layers import modules_in


def start_variances_at_one(module: snt.Module) -> None:
    """Sonnet's start at 0, so each would magnify 316 times until its first update replaced that."""
    for norm in _built_norms(module):
        if not (variance := norm.moving_variance.average).numpy().any():
            variance.assign(tf.ones_like(variance))


@contextlib.contextmanager
def forgetting(module: snt.Module) -> Iterator[None]:
    """Inside, a call in training mode leaves the averages at its own batch's statistics."""
    for norm in _built_norms(module):
        for moving in (norm.moving_mean, norm.moving_variance):
            value = moving.value
            moving.reset()
            moving.average.assign(value)  # The module may keep this norm frozen.
    layers = modules_in(module)
    momenta = [(x, x.momentum) for x in layers if isinstance(x, tf.keras.layers.BatchNormalization)]
    try:
        for layer, _ in momenta:
            layer.momentum = 0.0
        yield
    finally:
        for layer, momentum in momenta:
            layer.momentum = momentum


def _built_norms(module: snt.Module) -> list[snt.BaseBatchNorm]:
    norms = (x for x in modules_in(module) if isinstance(x, snt.BaseBatchNorm))
    return [x for x in norms if getattr(x.moving_variance, "average", None) is not None]
