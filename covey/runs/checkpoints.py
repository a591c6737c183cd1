"""Checkpoints: a manifest that names one file of state and the segments of replay.

Array files never change once written, so replacing the manifest is the one step that moves from a
checkpoint to the next, and a save writes only the replay rows that are new.
"""

import dataclasses
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import pydantic

from covey.errors import UsageError
from covey.runs import atomic
from covey.runs.array_files import Arrays, read_arrays, write_arrays
from covey.runs.migrations import FORMAT_VERSION

__all__ = ["Arrays", "Checkpoint", "CheckpointStore"]

_ARRAY_FILE_NAME = r"^(state|replay)-[0-9-]+\.npz$"


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """All of a run's state but its replay. `progress` holds whatever JSON can."""

    arrays: Arrays
    progress: dict[str, Any]
    format_version: int = FORMAT_VERSION


class _File(pydantic.BaseModel):
    name: Annotated[str, pydantic.Field(pattern=_ARRAY_FILE_NAME)]
    size: pydantic.NonNegativeInt


class _Segment(_File):
    rows: pydantic.PositiveInt  # How many of the file's last rows are still in the table.


class _Manifest(pydantic.BaseModel):
    format_version: int = 1
    number: pydantic.PositiveInt
    progress: dict[str, Any]
    state: _File
    replay: dict[str, list[_Segment]]

    def files(self) -> list[_File]:
        return [self.state, *itertools.chain.from_iterable(self.replay.values())]


class CheckpointStore:
    """The checkpoints/ folder of a run. Only the run's owner may save to it."""

    def __init__(self, path: Path) -> None:
        self._path = Path(path)
        self._manifest_path = self._path / "checkpoint.json"

    def latest(self) -> Checkpoint | None:
        """Returns the last checkpoint that was saved whole, if there is one."""
        manifest = self._read_manifest()
        if manifest is None:
            return None
        for file in manifest.files():
            self._require_whole(file)
        return Checkpoint(self._read(manifest.state), manifest.progress, manifest.format_version)

    def replay(self, table: str) -> Iterator[Arrays]:
        """Yields the latest checkpoint's rows of `table`, oldest first, a segment at a time."""
        manifest = self._read_manifest()
        for segment in manifest.replay.get(table, []) if manifest else []:
            yield {name: rows[-segment.rows :] for name, rows in self._read(segment).items()}

    def save(
        self,
        checkpoint: Checkpoint,
        new_rows: Mapping[str, Iterable[Arrays]],
        capacities: Mapping[str, int],
    ) -> None:
        """Makes `checkpoint` the latest, or raises and leaves the previous one as it was.

        Args:
            checkpoint: The state to save.
            new_rows: For each table, the rows added since the last save that succeeded, oldest
                first, in pieces that fit in memory.
            capacities: How many of its newest rows each table keeps. Other tables are dropped.
        """
        if unsized := new_rows.keys() - capacities.keys():
            raise ValueError(f"no capacity was given for the tables {sorted(unsized)}")
        atomic.make_directory(self._path)
        self._prune()  # What a killed save left may be taking the room that this one needs.
        try:
            manifest = self._write_files(checkpoint, new_rows, capacities)
            atomic.fsync(self._path)
            atomic.write_text(self._manifest_path, json.dumps(manifest.model_dump(), indent=1))
        finally:
            self._prune()

    def _write_files(
        self,
        checkpoint: Checkpoint,
        new_rows: Mapping[str, Iterable[Arrays]],
        capacities: Mapping[str, int],
    ) -> _Manifest:
        previous = self._read_manifest()
        number = previous.number + 1 if previous else 1
        state = self._write(f"state-{number:06d}.npz", checkpoint.arrays)
        names = (f"replay-{number:06d}-{index:04d}.npz" for index in itertools.count())
        replay = {}
        for table, capacity in capacities.items():
            segments = list(previous.replay.get(table, [])) if previous else []
            for piece in new_rows.get(table, ()):
                if rows := _count_rows(piece):
                    file = self._write(next(names), piece)
                    segments.append(_Segment(name=file.name, size=file.size, rows=rows))
            replay[table] = _newest_rows(segments, capacity)
        return _Manifest(
            format_version=FORMAT_VERSION,
            number=number,
            progress=checkpoint.progress,
            state=state,
            replay=replay,
        )

    def _write(self, name: str, arrays: Arrays) -> _File:
        write_arrays(self._path / name, arrays)
        return _File(name=name, size=(self._path / name).stat().st_size)

    def _prune(self) -> None:
        """Removes what the manifest on disk does not name, whichever way a save ended."""
        manifest = self._read_manifest()
        needed = {file.name for file in manifest.files()} if manifest else set()
        for path in self._path.iterdir():
            if re.match(_ARRAY_FILE_NAME, path.name) and path.name not in needed:
                path.unlink()
        atomic.clean_up(self._path)

    def _read_manifest(self) -> _Manifest | None:
        try:
            return _Manifest.model_validate(json.loads(self._manifest_path.read_bytes()))
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise _damaged(self._manifest_path, "is not a valid manifest") from error

    def _require_whole(self, file: _File) -> None:
        path = self._path / file.name
        if not path.is_file():
            raise _damaged(path, "is missing")
        if (size := path.stat().st_size) != file.size:
            raise _damaged(path, f"has {size} bytes instead of {file.size}")

    def _read(self, file: _File) -> Arrays:
        path = self._path / file.name
        try:
            return read_arrays(path)
        except MemoryError:
            raise
        except Exception as error:  # zipfile raises half a dozen unrelated types on bad bytes.
            raise _damaged(path, f"cannot be read ({error})") from error


def _count_rows(piece: Arrays) -> int:
    lengths = {name: len(rows) for name, rows in piece.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the arrays of a piece of replay differ in length: {lengths}")
    return max(lengths.values(), default=0)


def _newest_rows(segments: list[_Segment], capacity: int) -> list[_Segment]:
    kept = []
    room = capacity
    for segment in reversed(segments):
        if room <= 0:
            break
        kept.append(segment.model_copy(update={"rows": min(segment.rows, room)}))
        room -= segment.rows
    return kept[::-1]


def _damaged(path: Path, problem: str) -> UsageError:
    return UsageError(f"the checkpoint is damaged: {path} {problem}.")
