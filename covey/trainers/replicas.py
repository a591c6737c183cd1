"""Spreads one update over several devices."""

import contextlib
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
    """Returns this replica's equal part of `[batch, ...]` tensors."""
    context = tf.distribute.get_replica_context()

    def share(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(
            tf.split(values, context.num_replicas_in_sync), context.replica_id_in_sync_group
        )

    return tree.map_structure(share, rows)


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
