"""Tables that keep only their latest item, which any number of nodes may read."""

from collections.abc import Sequence

import numpy as np
import reverb

from covey.replay import quiet


def make_table(name: str) -> reverb.Table:
    return reverb.Table(
        name,
        sampler=reverb.selectors.Lifo(),
        remover=reverb.selectors.Fifo(),
        max_size=1,
        rate_limiter=reverb.rate_limiters.MinSize(1),
    )


def put(client: reverb.Client, table: str, arrays: Sequence[np.ndarray]) -> None:
    """Replaces the item, in one step, with arrays of any shapes."""
    client.insert(list(arrays), {table: 1.0})


def get(client: reverb.Client, table: str) -> list[np.ndarray]:
    """Returns the arrays of the last `put`, which must have been made."""
    (arrays,) = quiet.sample(client, table, 1)
    return arrays
