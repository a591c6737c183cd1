"""Finds the runs below some folders, also those that have lost their run.json."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from covey.errors import UsageError
from covey.runs.directory import RunDirectory

MOST_RUNS = 20_000

_TRACES = "metrics/.covey-labels", "checkpoints/checkpoint.json", "snapshots/latest/covey.json"


def find(folders: Sequence[str]) -> list[RunDirectory]:
    """Also returns the folders that cannot be listed, so that a report names them."""
    found: dict[str, RunDirectory] = {}
    for folder in map(os.path.expanduser, folders):
        if not os.path.isdir(folder):
            raise UsageError(f"{folder} is not a directory.")
        runs = list(_runs_under(folder))
        if not runs:
            raise UsageError(f"there is no run in {folder}.")
        found |= {os.path.realpath(run.path): run for run in runs}
    if len(found) > MOST_RUNS:
        raise UsageError(f"these are {len(found):,} runs, and a report takes {MOST_RUNS:,}.")
    return list(found.values())


def _runs_under(folder: str) -> Iterator[RunDirectory]:
    visited = set()  # People gather runs with links, which may form a loop.
    errors: list[OSError] = []
    for path, children, files in os.walk(folder, onerror=errors.append, followlinks=True):
        if os.path.realpath(path) in visited:
            children.clear()
            continue
        visited.add(os.path.realpath(path))
        children.sort()
        run = RunDirectory(path)
        if run.exists() and os.path.exists(run.config_path):
            children.clear()
        # Other tools write a run.json too, so the search goes on below one that stands alone.
        if run.exists() or _was_a_run(run) or _is_of_a_sweep(run.path, files):
            yield run
    yield from (RunDirectory(error.filename) for error in errors)


def _was_a_run(run: RunDirectory) -> bool:
    kept = os.path.exists(run.config_path) and os.path.exists(run.metrics_path / "evaluation.csv")
    return kept or any(os.path.exists(run.path / name) for name in _TRACES)


def _is_of_a_sweep(path: Path, files: list[str]) -> bool:
    """A run that failed as it started has left only what its sweep wrote."""
    return bool(re.fullmatch(r"seed-\d+", path.name)) and "sweep.toml" in files
