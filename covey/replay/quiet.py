"""Keeps Reverb's C++ status lines, which no setting turns off, away from the terminal."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator

import numpy as np
import reverb

_STDERR = 2
_redirection = threading.RLock()


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discards the whole process's standard error, so keep what runs inside short."""
    with _redirection, open(os.devnull, "wb") as nowhere:
        sys.stderr.flush()
        original = os.dup(_STDERR)
        try:
            os.dup2(nowhere.fileno(), _STDERR)
            yield
        finally:
            os.dup2(original, _STDERR)
            os.close(original)


def sample(client: reverb.Client, table: str, count: int) -> Iterator[list[np.ndarray]]:
    """Yields the arrays of `count` items, which the table must already hold."""
    samples = client.sample(table, count, emit_timesteps=False)
    for index in range(count):
        with silenced() if index == 0 else contextlib.nullcontext():
            item = next(samples)
        yield [column[0] for column in item.data]
