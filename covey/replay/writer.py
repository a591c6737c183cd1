"""Writes rows to a table, a block at a time."""

import abc

from covey.replay.packing import Packed, RowLayout, joined_rows


class BlockWriter(abc.ABC):
    """Gathers rows into full blocks, and keeps the remainder for the next write.

    Attributes:
        layout: how the table's rows are packed.
        rows_written: how many real rows have been sent.
    """

    def __init__(self, layout: RowLayout, block_size: int) -> None:
        self.layout = layout
        self.rows_written = 0
        self._block_size = block_size
        self._waiting: Packed = layout.padding(0)

    def write(self, rows: Packed) -> None:
        """Takes `[batch, width]` matrices. The table has every full block when this returns."""
        rows, size = joined_rows(self._waiting, rows), self._block_size
        sent = len(rows[0]) // size * size
        self._insert(tuple(matrix[:sent] for matrix in rows))
        self._waiting = tuple(matrix[sent:].copy() for matrix in rows)
        self.rows_written += sent

    def flush(self) -> None:
        """Sends the remainder too, in a block filled up with rows that are not `valid`."""
        missing = -len(self._waiting[0]) % self._block_size
        self.write(self.layout.padding(missing))
        self.rows_written -= missing

    @abc.abstractmethod
    def close(self) -> None:
        """Drops the remainder. It may be called twice."""

    @abc.abstractmethod
    def _insert(self, rows: Packed) -> None:
        """Returns once the table has these `[rows, width]` matrices, which fill whole blocks."""
