"""Writes a run's checkpoints and snapshots, in a thread of its own while training goes on."""

import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from typing import NamedTuple, TypeVar

import numpy as np

from covey import tensorflow_memory
from covey.console import warn
from covey.evaluation.players import SnapshotPlayer
from covey.experiments import records
from covey.experiments.plan import Plan
from covey.replay.tables import Piece
from covey.runs.checkpoints import Checkpoint, CheckpointStore
from covey.runs.directory import RunDirectory
from covey.runs.metrics import Metrics
from covey.runs.snapshots import SnapshotWriter

T = TypeVar("T")


class Save(NamedTuple):
    """One moment of a run. Training changes none of it.

    Attributes:
        rows, capacities: by table, as `CheckpointStore.save` takes them.
        snapshots: by name, the steps behind the policy's weights, and those.
        pool: the steps of the earlier snapshots that stay, if the run has a pool.
    """

    checkpoint: Checkpoint
    rows: Mapping[str, Iterable[Piece]]
    capacities: Mapping[str, int]
    snapshots: Mapping[str, tuple[int, Sequence[np.ndarray]]]
    pool: Collection[int] | None = None


class Saver:
    """Writes one save at a time. After one has failed, the run must end.

    Attributes:
        store: the run's checkpoints.
        policy: the one that it exports.
        when_saved: is called with a save's steps once it is whole, in the thread that wrote it.
    """

    def __init__(
        self, plan: Plan, run: RunDirectory, metrics: Metrics, while_saving: Callable[[], None]
    ) -> None:
        """`while_saving` is called whenever a save has got further."""
        self._plan, self._run, self._metrics, self._while_saving = plan, run, metrics, while_saving
        self.when_saved: Callable[[int], None] = lambda steps: None
        self.store = CheckpointStore(run.checkpoints_path)
        self.policy = plan.builder.make_policy(plan.spec)
        opponents = {x: p.files for x, p in plan.players.items() if isinstance(p, SnapshotPlayer)}
        self._snapshots = SnapshotWriter(self.policy, opponents)
        self._thread = futures.ThreadPoolExecutor(1, "saver")
        self._under_way: futures.Future[None] | None = None
        self._ended_at = time.monotonic()

    @property
    def is_due(self) -> bool:
        """The period runs from the end of the last save. Raises what that one raised."""
        if self._under_way and not self._under_way.done():
            return False
        self.wait()
        return time.monotonic() - self._ended_at >= self._plan.settings.checkpoint_seconds

    def start(self, save: Save) -> None:
        assert self._under_way is None
        self._under_way = self._thread.submit(self.write, save)

    def write(self, save: Save) -> None:
        """Saves in the caller's thread, which a second Ctrl-C can interrupt."""
        self._metrics.sync()
        rows = {table: self._watched(pieces) for table, pieces in save.rows.items()}
        self.store.save(save.checkpoint, rows, save.capacities)
        for damage in self.store.damage:
            warn(damage)
        for name, (steps, weights) in self._watched(save.snapshots.items()):
            self.policy.load(weights)
            facts = {"steps": steps, **records.origin(self._plan)}
            self._snapshots.write(self._run.snapshot_path(name), facts)
        for steps, folder in self._run.earlier_snapshots().items():
            if save.pool is not None and steps not in save.pool:
                shutil.rmtree(folder, ignore_errors=True)
        tensorflow_memory.return_freed_pages()
        self.when_saved(save.checkpoint.progress["steps"])
        self._ended_at = time.monotonic()

    def wait(self) -> None:
        """Returns once the save under way has ended, or raises what it raised."""
        if self._under_way:
            self._under_way.result()
            self._under_way = None

    def close(self) -> None:
        """Lets a save end, as it may be the last before a failure."""
        self._thread.shutdown()

    def _watched(self, parts: Iterable[T]) -> Iterator[T]:
        for part in parts:
            self._while_saving()
            yield part
