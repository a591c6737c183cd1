"""Writes rows to a table, a block at a time."""

import reverb

from covey.replay.packing import Packed, joined_rows
from covey.replay.tables import TableSpec


class BlockWriter:
    """Gathers rows into full blocks, and keeps the remainder for the next write.

    Attributes:
        table: where the rows go.
        rows_written: how many real rows have been sent.
    """

    def __init__(self, client: reverb.Client, table: TableSpec, journaled: bool = True) -> None:
        """`journaled` is false only for rows that a checkpoint already holds."""
        self.table = table
        self.rows_written = 0
        self._destinations = [table.name, table.journal] if journaled else [table.name]
        self._writer = client.writer(max_sequence_length=1, max_in_flight_items=128)
        self._closed = False
        self._waiting: Packed = table.layout.padding(0)

    def write(self, rows: Packed) -> None:
        """Takes `[batch, width]` matrices. The server has every full block when this returns."""
        rows = joined_rows(self._waiting, rows)
        size = self.table.block_size
        sent = len(rows[0]) // size * size
        for start in range(0, sent, size):
            self._writer.append([matrix[start : start + size] for matrix in rows])
            for destination in self._destinations:
                self._writer.create_item(destination, num_timesteps=1, priority=1.0)
        self._writer.flush()
        self._waiting = tuple(matrix[sent:] for matrix in rows)
        self.rows_written += sent

    def flush(self) -> None:
        """Sends the remainder too, in a block filled up with rows that are not `valid`."""
        missing = -len(self._waiting[0]) % self.table.block_size
        self.write(self.table.layout.padding(missing))
        self.rows_written -= missing

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._writer.close(retry_on_unavailable=False)
