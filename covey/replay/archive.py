"""Moves replay between Reverb and the named arrays that checkpoints store."""

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np
import reverb

from covey.errors import UsageError
from covey.replay import quiet
from covey.replay.tables import TableSpec
from covey.replay.writer import BlockWriter

_PIECE_BYTES = 16 * 2**20


def drain(client: reverb.Client, table: TableSpec) -> Iterator[dict[str, np.ndarray]]:
    """Yields the rows added since the last drain, oldest first, as `[rows, ...]` arrays by name."""
    waiting = client.server_info()[table.journal].current_size
    blocks_per_piece = table.blocks(_PIECE_BYTES // table.layout.row_bytes + 1)
    for start in range(0, waiting, blocks_per_piece):
        blocks = quiet.sample(client, table.journal, min(blocks_per_piece, waiting - start))
        arrays = table.layout.named(tuple(map(np.concatenate, zip(*blocks, strict=True))))
        real = arrays["valid"].reshape(len(arrays["valid"]), -1).any(axis=1)
        yield {name: array[real] for name, array in arrays.items()}


def refill(client: reverb.Client, table: TableSpec, pieces: Iterable[dict[str, np.ndarray]]) -> int:
    """Puts drained rows back, and returns their number."""
    with contextlib.closing(BlockWriter(client, table, journaled=False)) as writer:
        for piece in pieces:
            if {name: rows.shape[1:] for name, rows in piece.items()} != table.layout.shapes:
                raise UsageError(
                    "the checkpoint's replay does not fit these settings. Restore the settings "
                    "that shape its rows, such as sequence_length."
                )
            writer.write(table.layout.pack_named(piece))
        writer.flush()
        return writer.rows_written
