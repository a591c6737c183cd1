"""What a builder asks of replay, and the Reverb tables that serve it."""

import dataclasses
import math

import psutil
import reverb

from covey.errors import UsageError
from covey.replay.packing import RowLayout

REPLAY = "replay"  # The table of an agent that needs only one.
_NEVER_FULL = 2**31 - 1  # A resume may bring more rows than the new settings would let wait.


@dataclasses.dataclass(frozen=True)
class TableSpec:
    """A uniform replay. A Reverb item is a block of rows, but every size here counts rows.

    Attributes:
        name: the table's name.
        layout: the rows' layout. Rows have a `valid` field, which is false on padding.
        capacity: how many rows it keeps, oldest out first.
        block_size: rows per item.
        min_size: rows to collect before training starts.
        samples_per_insert: how often a row is sampled, on average.
        batch_size: rows per update.
        updates_per_call: batches that the trainer takes at once.
        steps_per_row: the most steps that one row stands for.
    """

    name: str
    layout: RowLayout
    capacity: int
    block_size: int
    min_size: int
    samples_per_insert: float
    batch_size: int
    updates_per_call: int
    steps_per_row: int = 1

    @property
    def journal(self) -> str:
        """The queue that holds the items that no checkpoint has yet."""
        return f"{self.name}.journal"

    @property
    def rows_per_call(self) -> int:
        return self.batch_size * self.updates_per_call

    def blocks(self, rows: int) -> int:
        return math.ceil(rows / self.block_size)

    def require_memory(self) -> None:
        """Raises a `UsageError` if the full table and a call's batches cannot fit in memory."""
        # Reverb keeps about a kilobyte of its own for an item in the table and its journal.
        per_row = self.layout.row_bytes + 1024 / self.block_size
        sampled = 4 * self.rows_per_call * per_row
        amounts = sampled, sampled + self.capacity * per_row
        for setting, needed in zip(self._memory_settings(), amounts, strict=True):
            if needed > memory_budget():
                raise UsageError(
                    f"replay needs {needed / 1e9:,.1f} GB for rows of {self.layout.row_bytes:,} "
                    f"bytes, and this machine can give it {memory_budget() / 1e9:,.1f} GB. "
                    f"Lower {setting}."
                )

    def _memory_settings(self) -> tuple[str, str]:
        """Names what shrinks a call's batches, and what shrinks the table."""
        return "batch_size or updates_per_call", "replay_size"


@dataclasses.dataclass(frozen=True, kw_only=True)
class QueueSpec(TableSpec):
    """A queue of rollouts, each of which is one item and is trained on in one update.

    Attributes:
        capacity: the most rows that the launchers let wait.
        max_lag: how many updates executors may play ahead of the trainer.
    """

    block_size: int = 1
    min_size: int = 0
    samples_per_insert: float = 1
    updates_per_call: int = 1
    max_lag: int = 0

    def _memory_settings(self) -> tuple[str, str]:
        return "rollouts or rollout_length", "rollouts or max_lag"


def memory_budget() -> float:
    """Returns the bytes that replay may take."""
    return 0.8 * psutil.virtual_memory().total


def make_tables(spec: TableSpec) -> list[reverb.Table]:
    """Returns a queue, or a uniform table and its journal.

    A uniform table cannot be read in order, so every item also enters a queue that checkpoints
    drain. The two refer to the same chunks, and so the rows are in memory once.
    """
    if isinstance(spec, QueueSpec):
        return [make_queue(spec.name, _NEVER_FULL)]
    size = spec.blocks(spec.capacity)
    table = reverb.Table(
        spec.name,
        sampler=reverb.selectors.Uniform(),
        remover=reverb.selectors.Fifo(),
        max_size=size,
        rate_limiter=reverb.rate_limiters.MinSize(1),
    )
    return [table, make_queue(spec.journal, size)]


def make_queue(name: str, size: int) -> reverb.Table:
    """Returns a first-in first-out table that drops its oldest item rather than block a writer."""
    return reverb.Table(
        name,
        sampler=reverb.selectors.Fifo(),
        remover=reverb.selectors.Fifo(),
        max_size=size,
        max_times_sampled=1,
        rate_limiter=reverb.rate_limiters.MinSize(1),
    )
