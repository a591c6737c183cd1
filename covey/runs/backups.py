"""Keeps what a run has to take out of its files, but cannot prove to be superseded."""

import itertools
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from covey.errors import writing
from covey.runs import atomic

_FOLDER = "backups"


class Backups:
    """The backups/ folder of a run. Covey neither reads nor deletes what is in it."""

    def __init__(self, run_path: Path, warn: Callable[[str], None]) -> None:
        self._run_path, self._warn = run_path, warn

    def copy(self, paths: Sequence[Path], reason: str) -> None:
        """Copies files or folders of the run into a new numbered folder, and says why."""
        self._keep(paths, reason, _copy)

    def move(self, paths: Sequence[Path], reason: str) -> None:
        self._keep(paths, reason, Path.rename)

    def _keep(
        self, paths: Sequence[Path], reason: str, transfer: Callable[[Path, Path], object]
    ) -> None:
        if not paths:
            return
        atomic.make_directory(self._run_path / _FOLDER, private=True)
        numbered = (self._run_path / _FOLDER / str(number) for number in itertools.count(1))
        folder = next(path for path in numbered if not path.exists())
        atomic.make_directory(folder)
        for path in paths:
            # TensorBoard would show a file with "tfevents" in its name as another run.
            with writing(target := folder / path.name.replace("tfevents", "backup")):
                transfer(path, target)
        for entry in [*folder.rglob("*"), folder]:
            atomic.fsync(entry)
        self._warn(f"{reason} Kept in {folder}: {', '.join(path.name for path in paths)}.")


def _copy(source: Path, target: Path) -> None:
    if not source.is_dir():
        shutil.copyfile(source, target)
        return
    target.mkdir()
    for child in source.iterdir():  # Not `copytree`, whose error would hide a full disk.
        _copy(child, target / child.name)
