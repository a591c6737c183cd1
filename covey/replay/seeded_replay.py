"""Replay in this process's arrays, whose samples follow from a seed and the rows alone."""

import math
from collections.abc import Generator, Iterable, Iterator, Mapping

import numpy as np

from covey.replay.interface import Replay
from covey.replay.packing import Packed
from covey.replay.tables import TableSpec
from covey.replay.writer import BlockWriter
from covey.types import Nest

_PAGES = 16  # In a full table, which takes up to one more.


class SeededReplay(Replay):
    """A block is one row. Write to it only while nothing samples.

    Attributes:
        draws: by table, how many calls' batches it has given. They count into the seed.
    """

    def __init__(self, specs: Iterable[TableSpec], seed: int) -> None:
        self._tables = {spec.name: _Table(spec) for spec in specs}
        self._seed = seed
        self.draws = dict.fromkeys(self._tables, 0)

    def writer(self, table: str, journaled: bool = True) -> BlockWriter:
        return _Writer(self._tables[table], journaled)

    def batches(self, table: str) -> Generator[Nest, None, None]:
        spec = self._tables[table].spec
        choose = {"uniform": self._sample, "fifo": self.take}[spec.sampler]
        while True:
            rows = choose(table, spec.rows_per_call)
            yield spec.layout.nested(rows, spec.updates_per_call, spec.batch_size)

    def size(self, table: str) -> int:
        return self._tables[table].end - self._tables[table].start

    def take(self, table: str, blocks: int) -> Packed:
        held = self._tables[table]
        rows = held.rows(held.pages, held.start + np.arange(blocks))
        held.drop_before(held.start + blocks)
        return rows

    def drain_journal(self, table: str, rows_at_once: int) -> Iterator[Packed]:
        held = self._tables[table]
        pages, first, end = dict(held.pages), max(held.journal_start, held.start), held.end
        held.journal_start = end
        starts = range(first, end, rows_at_once)
        return (held.rows(pages, np.arange(x, min(x + rows_at_once, end))) for x in starts)

    def _sample(self, table: str, count: int) -> Packed:
        """Picks rows by their age, which is the same after a resume."""
        held, size = self._tables[table], self.size(table)
        rng = np.random.default_rng([self._seed, self.draws[table], *table.encode()])
        self.draws[table] += 1
        if not size:
            return held.spec.layout.padding(count)
        return held.rows(held.pages, held.start + rng.integers(size, size=count))


class _Table:
    """Rows are numbered as they come. None is overwritten, so a save can read them meanwhile.

    Attributes:
        pages: `[rows, width]` matrices by their number.
        start, journal_start, end: the numbers of the oldest row, the oldest unsaved, and the next.
    """

    def __init__(self, spec: TableSpec) -> None:
        self.spec = spec
        self.pages: dict[int, Packed] = {}
        self.start = self.journal_start = self.end = 0
        self._page_rows = math.ceil(spec.capacity / _PAGES)

    def add(self, rows: Packed, journaled: bool) -> None:
        """Takes `[rows, width]` matrices. Those that are not `journaled` must come first."""
        layout, is_queue = self.spec.layout, self.spec.sampler == "fifo"
        if not is_queue:  # A checkpoint keeps no padding either.
            real = layout.real(rows)
            rows = tuple(matrix[real] for matrix in rows)
        while len(rows[0]):
            page, place = divmod(self.end, self._page_rows)
            if page not in self.pages:
                self.pages[page] = layout.padding(self._page_rows)
            count = min(len(rows[0]), self._page_rows - place)
            for held, new in zip(self.pages[page], rows, strict=True):
                held[place : place + count] = new[:count]
            rows, self.end = tuple(matrix[count:] for matrix in rows), self.end + count
            if not is_queue:
                self.drop_before(max(self.end - self.spec.capacity, 0))
        if not journaled:
            self.journal_start = self.end

    def drop_before(self, number: int) -> None:
        self.start = number
        self.pages = {k: x for k, x in self.pages.items() if k >= number // self._page_rows}

    def rows(self, pages: Mapping[int, Packed], numbers: np.ndarray) -> Packed:
        """Returns `[rows, width]` matrices for int `[rows]` numbers."""
        found = self.spec.layout.padding(len(numbers))
        page_of, places = np.divmod(numbers, self._page_rows)
        for page in np.unique(page_of):
            wanted = np.flatnonzero(page_of == page)
            for matrix, held in zip(found, pages[page], strict=True):
                matrix[wanted] = held[places[wanted]]
        return found


class _Writer(BlockWriter):
    def __init__(self, table: _Table, journaled: bool) -> None:
        super().__init__(table.spec.layout, block_size=1)
        self._add, self._journaled = table.add, journaled

    def close(self) -> None:
        """It holds nothing."""

    def _insert(self, rows: Packed) -> None:
        self._add(rows, self._journaled)
