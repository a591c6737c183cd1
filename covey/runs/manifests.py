"""A checkpoint's manifest: the run's progress, and the files that belong to it."""

import itertools
import json
import re
from pathlib import Path
from typing import Annotated, Any

import pydantic

from covey.errors import UsageError
from covey.runs import checksums
from covey.runs.array_files import read_arrays
from covey.runs.migrations import FORMAT_VERSION
from covey.runs.migrations.manifests import migrated

_ARRAY_FILE_NAME = r"^(state|replay)-[0-9-]+\.npz$"
_NUMBERED_NAME = re.compile(r"checkpoint-(\d+)\.json|(?:state|replay)-(\d+)(?:-\d+)?\.npz")


class DamageError(UsageError):
    """A file of a checkpoint is not as it was written."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)

    def __str__(self) -> str:
        return "the checkpoint is damaged: {} {}.".format(*self.args)


class File(pydantic.BaseModel):
    name: Annotated[str, pydantic.Field(pattern=_ARRAY_FILE_NAME)]
    size: pydantic.NonNegativeInt
    checksum: int | None = None

    def require_size(self, folder: Path) -> None:
        path = folder / self.name
        if not path.is_file():
            raise DamageError(path, "is missing")
        if (size := path.stat().st_size) != self.size:
            raise DamageError(path, f"has {size} bytes instead of {self.size}")

    def require_whole(self, folder: Path) -> None:
        self.require_size(folder)
        path = folder / self.name
        try:
            if self.checksum is None:
                read_arrays(path)
            elif checksums.of_file(path) != self.checksum:
                raise ValueError("its checksum does not match")
        except (MemoryError, PermissionError):
            raise
        except Exception as error:  # zipfile raises half a dozen unrelated types on bad bytes.
            raise DamageError(path, f"cannot be read ({error})") from error


class Segment(File):
    rows: pydantic.PositiveInt  # How many of the file's last rows are still in the table.


class Manifest(pydantic.BaseModel):
    """`format_version` is that of its state, whose arrays may still need a migration."""

    format_version: int
    number: pydantic.PositiveInt
    progress: dict[str, Any]
    state: File
    replay: dict[str, list[Segment]]

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        try:
            record = json.loads(path.read_bytes())
            manifest = cls.model_validate(checksums.verified(migrated(record)))
        except FileNotFoundError:
            raise DamageError(path, "is missing") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise DamageError(path, "is not a valid manifest") from error
        if manifest.format_version > FORMAT_VERSION:
            raise UsageError(f"{path} was written by a newer Covey. Upgrade Covey to read it.")
        if manifest.number != number_of(manifest.state.name):
            raise DamageError(path, "is not a valid manifest")
        return manifest

    @property
    def name(self) -> str:
        return f"checkpoint-{self.number:06d}.json"

    @property
    def text(self) -> str:
        return json.dumps(checksums.added_to(self.model_dump()), indent=1)

    def files(self) -> list[File]:
        return [self.state, *itertools.chain.from_iterable(self.replay.values())]


def number_of(name: str) -> int:
    """Returns the number of the save that wrote a file, or 0 for a name that no save gives."""
    match = _NUMBERED_NAME.fullmatch(name)
    return int(match[1] or match[2]) if match else 0
