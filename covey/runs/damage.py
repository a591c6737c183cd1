"""Finds what is wrong with a stored run. It only reads data, and the run may be training."""

import os
from collections.abc import Callable, Iterator

from covey.errors import UsageError
from covey.runs import final_scores, provenance, run_config
from covey.runs.checkpoints import CheckpointStore
from covey.runs.directory import RunDirectory
from covey.runs.progress import Tally
from covey.runs.snapshot_files import SnapshotDescription, require_whole

_SNAPSHOT_FILES = "saved_model.pb", "variables/variables.index", "variables/variables.data-*"


def problems(run: RunDirectory) -> list[str]:
    """Returns a sentence about each fault. Of replay, which may be large, it checks only sizes."""
    if found := _problems(run):
        # A run that is training may have replaced its files between two reads.
        return [problem for problem in _problems(run) if problem in found]
    return []


def _problems(run: RunDirectory) -> list[str]:
    found: list[str] = []
    checks: list[Callable[[], object]] = [
        lambda: provenance.require_intact(run),
        lambda: found.extend(filter(None, [run_config.read(run).repair])),
        lambda: found.extend(_checkpoint_and_metrics(run)),
        lambda: run.metric_rows("evaluation"),
        lambda: found.extend(_snapshot(run, "latest")),
        lambda: found.extend(_snapshot(run, "best")),
        lambda: final_scores.read(run),
    ]
    for check in checks:
        try:
            check()
        except UsageError as error:
            found.append(str(error))
        except OSError as error:
            found.append(f"cannot read {error.filename}: {error.strerror}.")
    return list(dict.fromkeys(found))


def _checkpoint_and_metrics(run: RunDirectory) -> Iterator[str]:
    folder = run.checkpoints_path
    if folder.is_dir() and not os.access(folder, os.R_OK | os.X_OK):
        return  # Another user's run.
    store = CheckpointStore(folder)
    if (manifest := store.newest_manifest()) is None:
        if run.snapshot_path("latest").exists():
            yield str(store.missing())
        return
    yield from store.damage
    tally = Tally.read(manifest.progress, folder)
    sizes = tally.metric_sizes
    for name, sheet in sizes.sheets(run.metrics_path, tally.seconds).items():
        logged = [row.steps for row in sheet.rows if row.steps is not None]
        extent = sizes.tables.get(name)
        if extent and (len(logged) < (extent.rows or 0) or max(logged, default=-1) < extent.steps):
            yield f"the run is damaged: {run.metrics_path / name}.csv has lost rows."
    for file in manifest.files():
        file.require_size(folder)


def _snapshot(run: RunDirectory, name: str) -> Iterator[str]:
    folder = run.snapshot_path(name)
    if not folder.exists():
        if final_scores.read(run):
            yield f"the run is damaged: {folder} is missing."
        return
    require_whole(folder, SnapshotDescription.read(folder))
    for pattern in _SNAPSHOT_FILES:
        if not any(path.stat().st_size for path in folder.glob(pattern)):
            yield f"the snapshot {folder} is damaged: it lacks {pattern}."
