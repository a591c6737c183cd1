"""Takes a run's files back to its last whole checkpoint, and loses none of them on the way."""

from pathlib import Path

from covey.console import as_argument, warn
from covey.errors import UsageError
from covey.runs import final_scores
from covey.runs.backups import Backups
from covey.runs.checkpoints import Checkpoint, CheckpointStore
from covey.runs.directory import RunDirectory
from covey.runs.metrics import Metrics
from covey.runs.progress import Tally
from covey.runs.snapshot_files import SnapshotDescription

_SNAPSHOTS = "latest", "best"


def read(run: RunDirectory, store: CheckpointStore) -> tuple[Checkpoint | None, Tally]:
    """Returns where the run can go on from, or raises `UsageError`. It changes nothing."""
    try:
        checkpoint = store.recover()
        if checkpoint is None and _snapshots(run):  # They are written after a checkpoint.
            raise store.missing()
    except UsageError as error:
        remedy = "Restore it from a copy"
        for snapshot in _snapshots(run)[:1]:
            remedy += f", or start a new run with --init-from {as_argument(snapshot)}"
        raise UsageError(f"{error} Nothing was changed. {remedy}.") from error
    tally = Tally.read(checkpoint.progress, run.checkpoints_path) if checkpoint else Tally()
    tally.metric_sizes.sheets(run.metrics_path, tally.seconds)
    return checkpoint, tally


def go_back(
    run: RunDirectory, store: CheckpointStore, metrics: Metrics, tally: Tally, backups: Backups
) -> None:
    """Backs up whatever is from after the checkpoint that `read` found, and takes it out."""
    if store.damage:
        warn(f"{' Also, '.join(store.damage)} The run goes on from {tally.steps:,} steps.")
    ahead = [path for path in _snapshots(run) if _may_be_ahead(path, tally.steps)]
    ahead += [path for steps, path in run.earlier_snapshots().items() if steps > tally.steps]
    # They stay until the next save, as they may hold the only copy of a frozen group's player.
    backups.copy(ahead, "the next save replaces snapshots that the checkpoint may not hold.")
    videos = [path for steps, path in run.videos().items() if steps > tally.steps]
    backups.move(videos, "some videos are from after the checkpoint.")
    final_scores.keep_until(run, tally.steps, backups)
    metrics.cut_back(tally.metric_sizes, tally.seconds)
    store.go_back(backups)


def forget_scores(run: RunDirectory, tally: Tally, backups: Backups) -> None:
    """Scores on one task say nothing of another, so a change of task starts them again."""
    tally.latest, tally.best, tally.best_group_returns = None, None, {}
    tally.steering.stop, tally.steering.new_bests = None, []
    final_scores.keep_until(run, -1, backups)


def retire_snapshots(run: RunDirectory, backups: Backups) -> None:
    """Backs up those of an earlier task. The latest stays until it is replaced."""
    reason = "these snapshots are of the earlier task."
    backups.copy([path for path in _snapshots(run) if path.name == "latest"], reason)
    backups.move([path for path in _snapshots(run) if path.name == "best"], reason)


def _snapshots(run: RunDirectory) -> list[Path]:
    return [path for path in map(run.snapshot_path, _SNAPSHOTS) if path.exists()]


def _may_be_ahead(snapshot: Path, steps: int) -> bool:
    try:
        return SnapshotDescription.read(snapshot).steps > steps
    except UsageError:
        return True
