"""Tells the user something while a progress bar may be showing."""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator

import tqdm

_STDERR = 2


def warn(message: str) -> None:
    """Writes a line above the progress bar."""
    with outliving_the_reader():
        tqdm.tqdm.write(f"covey: {message}", file=sys.stderr)


def say(text: str) -> None:
    """Writes to standard error as it is."""
    with outliving_the_reader():
        print(text, end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def outliving_the_reader() -> Iterator[None]:
    """A run goes on when its log is full, or the pipe or terminal of standard error has closed."""
    try:
        yield
    except OSError:
        discard(_STDERR)


def discard(descriptor: int) -> None:
    """Sends a stream nowhere from now on, with what Python still has to flush."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), descriptor)


def as_argument(path: str | os.PathLike[str]) -> str:
    """Spells a path for a suggested command, which would read one like -run as a flag."""
    text = os.fspath(path)
    return shlex.quote(f"./{text}" if text.startswith("-") else text)
