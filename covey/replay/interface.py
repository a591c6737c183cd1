"""What builders and checkpoints need of replay, whatever stores it."""

import abc
from collections.abc import Generator, Iterator

import numpy as np

from covey.replay.packing import Packed
from covey.replay.writer import BlockWriter
from covey.types import Nest


class Replay(abc.ABC):
    """The tables that a builder's `make_tables` describes, by their names."""

    @abc.abstractmethod
    def writer(self, table: str, journaled: bool = True) -> BlockWriter:
        """Opens a writer. Without `journaled`, the table's journal does not get the rows."""

    @abc.abstractmethod
    def batches(self, table: str) -> Generator[Nest, None, None]:
        """Yields `[updates_per_call, batch, ...]` rows, as the table's sampler chooses them.

        It samples nothing until it is first read. Close it before replay ends.
        """

    @abc.abstractmethod
    def update_priorities(self, table: str, keys: np.ndarray, priorities: np.ndarray) -> None:
        """Takes `[item]` for a prioritised table. It ignores the keys of items that have left."""

    @abc.abstractmethod
    def size(self, table: str) -> int:
        """Returns how many blocks a table holds."""

    @abc.abstractmethod
    def take(self, table: str, blocks: int) -> Packed:
        """Removes the oldest blocks of a queue, which must hold that many.

        Returns them as `[rows, width]` matrices.
        """

    @abc.abstractmethod
    def drain_journal(self, table: str, rows_at_once: int) -> Iterator[Packed]:
        """Returns the rows that the journal holds now, oldest first, as `[rows, width]` matrices.

        Another thread may read them while writers go on. Read them all before the next call.
        """
