"""Gives the random numbers of a user's module, such as its dropout's, a seed under XLA.

XLA ignores TensorFlow's seeds. A private hook puts a stateless operation in the place of each.
"""

import contextlib
import contextvars
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf
import tree
from tensorflow.python.framework import op_callbacks

from covey.types import Nest

_STATELESS = {
    "RandomUniform": tf.raw_ops.StatelessRandomUniform,
    "RandomStandardNormal": tf.raw_ops.StatelessRandomNormal,
    "TruncatedNormal": tf.raw_ops.StatelessTruncatedNormal,
}

_NUMBERS = contextvars.ContextVar[Iterator[int] | None]("numbers", default=None)


@contextlib.contextmanager
def seeded_draws(wanted: bool) -> Iterator[None]:
    """Makes `drawing_from` take effect in what the block traces."""
    token = _NUMBERS.set(itertools.count() if wanted else None)
    try:
        yield
    finally:
        _NUMBERS.reset(token)


@contextlib.contextmanager
def drawing_from(values: Nest) -> Iterator[None]:
    """Seeds the block's draws by the bits of tensors of any shape, which differ at every step."""
    if (numbers := _NUMBERS.get()) is None:
        yield
        return
    sums = [tf.reduce_sum(tf.cast(x, tf.float32)) for x in tree.flatten(values)]
    bits = tf.reduce_sum(tf.bitcast(tf.stack(sums), tf.int32))

    def replace(kind: str, inputs: Sequence[Any], _: Any, outputs: Sequence[Any], **__: Any) -> Any:
        if stateless := _STATELESS.get(kind):
            seed = tf.stack([bits, next(numbers)])
            return [stateless(shape=inputs[0], seed=seed, dtype=outputs[0].dtype)]
        return None

    op_callbacks.add_op_callback(replace)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(replace)
