"""A sweep of format 1 stored tuples as lists, and showed credentials in its folders and files."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from covey.errors import UsageError
from covey.runs.directory import RunDirectory


def as_stored(argument: Any) -> Any:
    """Returns what such a sweep's sweep.toml held for an argument of the environment."""
    if isinstance(argument, Mapping):
        return {key: as_stored(part) for key, part in argument.items()}
    return [*map(as_stored, argument)] if isinstance(argument, list | tuple) else argument


def conceal(former: Path, folder: Path) -> None:
    """Moves the seeds of a case that has credentials to a folder whose name does not show them.

    What the sweep wrote beside each run becomes private.
    """
    try:
        if former.is_dir() and not folder.exists():
            for path in former.glob("seed-*"):
                _require_free(path, folder)
            folder.parent.mkdir(exist_ok=True)
            former.rename(folder)
            with contextlib.suppress(OSError):  # Other cases may still be in it.
                former.parent.rmdir()
        for path in (*folder.glob("seed-*/sweep.toml"), *folder.glob("seed-*/sweep.log")):
            path.chmod(0o600)
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}.") from None


def _require_free(run: Path, folder: Path) -> None:
    try:
        RunDirectory(run).require_free()
    except UsageError:  # Its message has the path, and so the credential.
        raise UsageError(f"{run.name} of {folder} is in use. Wait for it, or stop it.") from None
