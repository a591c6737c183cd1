"""Reads a Reverb table for a trainer."""

import time
from collections.abc import Generator

import numpy as np
import reverb
import tensorflow as tf

from covey.replay import quiet
from covey.replay.packing import joined_rows
from covey.replay.priorities import Sampled
from covey.replay.tables import TableSpec
from covey.types import SAMPLED, Nest


def make_dataset(address: str, table: TableSpec) -> tf.data.Dataset:
    """Returns an endless dataset of `[updates_per_call, batch, ...]` rows.

    Each row of a batch comes from a block of its own, which is read round from a random place. So
    the rows of a batch are independent, and a call still uses whole blocks.
    """
    widths, size, num_blocks = table.layout.widths, table.block_size, table.blocks_per_call
    updates = np.arange(table.updates_per_call, dtype=np.int32)[:, None]
    block_of = updates // size * table.batch_size + np.arange(table.batch_size, dtype=np.int32)
    blocks = reverb.TrajectoryDataset(
        address,
        table.name,
        dtypes=tuple(tf.as_dtype(dtype) for dtype in widths),
        shapes=tuple(tf.TensorShape([1, size, width]) for width in widths.values()),
        max_in_flight_samples_per_worker=min(num_blocks, table.blocks_in_flight),
        num_workers_per_iterator=1,
    )

    @tf.autograph.experimental.do_not_convert
    def to_batches(sample: reverb.ReplaySample) -> Nest:
        starts = tf.gather(tf.random.uniform([num_blocks], 0, size, tf.int32), block_of)
        picks = block_of * size + (starts + updates) % size
        rows = (tf.reshape(x, [num_blocks * size, x.shape[-1]]) for x in sample.data)
        batches = table.layout.unpack(tuple(tf.gather(x, picks) for x in rows))
        if table.sampler != "prioritised":
            return batches
        sampled = Sampled(*(tf.gather(getattr(sample.info, x), block_of) for x in Sampled._fields))
        return batches._replace(extras=batches.extras | {SAMPLED: sampled})

    options = tf.data.Options()
    options.autotune.enabled = False  # It would prefetch more, and so train on older samples.
    batches = blocks.batch(num_blocks, drop_remainder=True).map(to_batches)
    return (batches.prefetch(1) if table.prefetches else batches).with_options(options)


def sample_batches(client: reverb.Client, table: TableSpec) -> Generator[Nest, None, None]:
    """Yields `[updates_per_call, batch, ...]` rows. It samples nothing until it is first read."""
    while not client.server_info()[table.name].current_size:
        time.sleep(0.01)  # Waiting in the first read would keep every thread silenced.
    with quiet.silenced():
        batches = iter(make_dataset(client.server_address, table))
        first = [next(batches)]
    yield first.pop()  # A name would keep it in memory for the whole run.
    yield from batches


def take_batches(client: reverb.Client, queue: TableSpec) -> Generator[Nest, None, None]:
    """Yields `[updates_per_call, batch, ...]` arrays. Ask only when they wait in the queue."""
    while True:
        rows = joined_rows(*quiet.sample(client, queue.name, queue.rows_per_call))
        yield queue.layout.nested(rows, queue.updates_per_call, queue.batch_size)
