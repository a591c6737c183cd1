"""Reads and checkpoints a queue, whose rows are trained on once, in the order that they came."""

from collections.abc import Iterator

import numpy as np
import reverb
import tree

from covey.replay import archive, quiet
from covey.replay.tables import QueueSpec
from covey.types import Nest


def waiting_rows(client: reverb.Client, queue: QueueSpec) -> int:
    return client.server_info()[queue.name].current_size


def take_batches(address: str, queue: QueueSpec) -> Iterator[Nest]:
    """Yields `[updates_per_call, batch, ...]` arrays. Ask only when they wait in the queue."""
    client, leading = reverb.Client(address), (queue.updates_per_call, queue.batch_size)
    while True:
        arrays = _take(client, queue, queue.rows_per_call).values()
        yield tree.unflatten_as(
            queue.layout.structure, [x.reshape(*leading, *x.shape[1:]) for x in arrays]
        )


def copy_of_rows(client: reverb.Client, queue: QueueSpec) -> list[dict[str, np.ndarray]]:
    """Returns the waiting rows as pieces for a checkpoint, and leaves them waiting."""
    count = waiting_rows(client, queue)
    pieces = [_take(client, queue, count)] if count else []
    archive.refill(client, queue, pieces)
    return pieces


def fill_up(client: reverb.Client, queue: QueueSpec, multiple: int) -> int:
    """Adds padding until the rows are a multiple of `multiple`, and returns their number.

    Executors add a row for each copy at once. A batch that split those would leave stale ones.
    """
    missing = -waiting_rows(client, queue) % multiple
    blank = tuple(np.zeros((missing, n), dtype) for dtype, n in queue.layout.widths.items())
    archive.refill(client, queue, [queue.layout.named(blank)])
    return waiting_rows(client, queue)


def _take(client: reverb.Client, queue: QueueSpec, count: int) -> dict[str, np.ndarray]:
    items = quiet.sample(client, queue.name, count)
    return queue.layout.named(tuple(map(np.concatenate, zip(*items, strict=True))))
