"""The failures that Covey explains in one message."""

from __future__ import annotations

import contextlib
import difflib
import traceback
from collections.abc import Iterable, Iterator


class UsageError(ValueError):
    """Bad input. The command line prints the message alone and exits with status 2."""

    key: str | None = None  # The setting or argument at fault, by which to find a file's line.

    def about(self, key: str | None) -> UsageError:
        self.key = self.key or key
        return self


class NonFiniteError(FloatingPointError):
    """A NaN or an infinity appeared. The message names its source."""


class WriteError(OSError):
    """A file could not be written. The command line exits with status 1."""

    def __str__(self) -> str:
        return f"cannot write {self.filename}: {self.strerror}."


class NodeError(RuntimeError):
    """A part of a run raised, exited, died or stalled. The message names it, with any traceback."""


@contextlib.contextmanager
def about(key: str) -> Iterator[None]:
    """Blames a setting for the block's bad input, unless something nearer has been."""
    try:
        yield
    except UsageError as error:
        error.about(key)
        raise


@contextlib.contextmanager
def writing(path: object) -> Iterator[None]:
    """Names the file in the block's failure. A failed `write` knows none, or a scratch file."""
    try:
        yield
    except OSError as error:
        raise WriteError(error.errno, error.strerror or str(error), str(path)) from error


@contextlib.contextmanager
def refusing_exit() -> Iterator[None]:
    """Keeps the user's own `sys.exit(0)` from passing for the end of the block's work."""
    try:
        yield
    except SystemExit as error:
        # The last frames are those of `exit` and `quit`, which are written in Python.
        frames = traceback.extract_tb(error.__traceback__)
        caller = next(x for x in reversed(frames) if "_sitebuiltins" not in x.filename)
        raise NodeError(
            f"{caller.filename}, line {caller.lineno}, called exit({error.code!r}) before Covey "
            "had finished. An environment ends an episode by its flags, and the run by raising."
        ) from error


def refused_write(error: OSError, folder: object) -> UsageError:
    """Returns the error for a folder of the user's choice that cannot take a file."""
    return UsageError(f"cannot write to {error.filename or folder}: {error.strerror}.")


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> UsageError:
    """Returns the error for a misspelt name, which offers the nearest valid one."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return UsageError(f"unknown {kind} {name!r}. {hint}")
