"""Spreads one update over several devices."""

import contextlib
import contextvars
from collections.abc import Callable
from contextlib import AbstractContextManager

import sonnet as snt
import tensorflow as tf
import tree

from covey.errors import UsageError
from covey.types import Nest


def scope(replicas: int) -> AbstractContextManager[object]:
    """Returns the scope in which to make networks and their trainer."""
    if replicas == 1:
        return contextlib.nullcontext()
    gpus = tf.config.list_logical_devices("GPU")
    devices = gpus or tf.config.list_logical_devices("CPU")
    if len(devices) < replicas:
        cause = (
            f"this machine has {len(gpus)} GPUs"
            if gpus
            else f"TensorFlow has already started with {len(devices)} logical CPU devices. "
            "Launch the run before any other TensorFlow operation"
        )
        raise UsageError(f"replicas = {replicas}, but {cause}.")
    # The default, NCCL, serves only GPUs.
    reduction = None if gpus else tf.distribute.ReductionToOneDevice()
    names = [device.name for device in devices[:replicas]]
    return snt.distribute.Replicator(names, cross_device_ops=reduction).scope()


def own_share(rows: Nest) -> Nest:
    """Returns this replica's equal part of `[batch, ...]` tensors, or outside of one the whole.

    Rows of zeros, which are padding, make up a batch that the replicas do not divide.
    """
    context = tf.distribute.get_replica_context()
    if context is None or (count := context.num_replicas_in_sync) == 1:
        return rows

    def share(values: tf.Tensor) -> tf.Tensor:
        if missing := -values.shape[0] % count:
            values = tf.concat([values, tf.zeros([missing, *values.shape[1:]], values.dtype)], 0)
        return tf.gather(tf.split(values, count), context.replica_id_in_sync_group)

    return tree.map_structure(share, rows)


# An update with loops cannot be one call of `strategy.run`, as no all-reduce may stand in a loop
# there. It runs across the replicas, and sends out its parts with these three. Without replicas,
# each only calls its function.


def summed(function: Callable[[], Nest]) -> Nest:
    """Adds up the float32 tensors that each replica finds from its `own_share`."""
    if not tf.distribute.has_strategy():
        return function()
    strategy = tf.distribute.get_strategy()
    return tree.map_structure(lambda x: strategy.reduce("SUM", x, None), _run(function))


def in_each(function: Callable[[], Nest]) -> Nest:
    """Has each replica do the same to its copy of the variables. Returns the first one's result."""
    if not tf.distribute.has_strategy():
        return function()
    return tf.distribute.get_strategy().experimental_local_results(_run(function))[0]


def in_first(function: Callable[[], Nest]) -> Nest:
    """Compiles what changes no variable. Only so does a seed give the numbers of one device."""
    if not tf.distribute.has_strategy():
        return function()
    return tf.function(function, jit_compile=True, autograph=False)()


def _run(function: Callable[[], Nest]) -> Nest:
    context = contextvars.copy_context()  # Each replica is traced in a thread of its own.

    def compiled() -> Nest:
        return context.copy().run(tf.function(function, jit_compile=True, autograph=False))

    return tf.distribute.get_strategy().run(tf.autograph.experimental.do_not_convert(compiled))


def in_whole_batch(share: Nest) -> Nest:
    """Returns `[batch]` with this replica's `[its rows]` in their places, and zeros elsewhere."""
    return tree.map_structure(lambda x: tf.reshape(tf.transpose(_placed(x)), [-1]), share)


def sum_and_maximum(summed: Nest, maximised: Nest) -> tuple[Nest, Nest]:
    """Combines two nests of float32 tensors, of any shapes, over all replicas."""
    context = tf.distribute.get_replica_context()
    both = summed, tree.map_structure(_placed, maximised)
    summed, placed = tree.unflatten_as(both, context.all_reduce("SUM", tree.flatten(both)))
    return summed, tree.map_structure(lambda x: tf.reduce_max(x, axis=-1), placed)


def _placed(values: tf.Tensor) -> tf.Tensor:
    """Maps `[...]` to `[..., replica]`, zero in the others' places, as an all-reduce only adds."""
    context = tf.distribute.get_replica_context()
    mine = tf.range(context.num_replicas_in_sync) == context.replica_id_in_sync_group
    return tf.where(mine, values[..., None], 0.0)
