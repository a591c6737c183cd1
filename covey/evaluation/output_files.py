"""Refuses a file of the user's choice before the work that would fill it."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from covey.errors import UsageError


def require_writable(path: Path, endings: Sequence[str]) -> None:
    if not (path.suffix and path.name.lower().endswith(tuple(endings))):
        raise UsageError(f"{path} should end in {', '.join(endings[:-1])} or {endings[-1]}.")
    try:
        if path.is_dir():
            raise unwritable(path, "it is a folder")
        tempfile.TemporaryFile(dir=nearest_folder(path)).close()
    except OSError as error:
        raise unwritable(path, error.strerror) from error


def nearest_folder(path: Path) -> Path:
    return next(parent for parent in path.absolute().parents if parent.exists())


def unwritable(path: Path, reason: str | None) -> UsageError:
    return UsageError(f"cannot write to {path}: {reason}.")
