"""Keeps Reverb's C++ status lines, which no setting turns off, away from the terminal."""

import contextlib
import itertools
import os
import re
import sys
import threading
from collections.abc import Iterator

import numpy as np
import reverb

_STDERR = 2
_STATUS_LINE = re.compile(rb"\[reverb/[^\n]*\n")
_redirection = threading.RLock()

served_here: set[str] = set()  # The addresses of the servers in this process.


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discards the whole process's standard error, so keep what runs inside short."""
    with open(os.devnull, "wb") as nowhere, _redirected(nowhere.fileno()):
        yield


@contextlib.contextmanager
def without_status_lines() -> Iterator[None]:
    """Holds standard error back, and then passes on all but Reverb's lines. Never wait inside."""
    with _redirection, open(os.memfd_create("stderr"), "r+b", buffering=0) as held:
        try:
            with _redirected(held.fileno()):
                yield
        finally:
            held.seek(0)
            if others := _STATUS_LINE.sub(b"", held.read()):
                os.write(_STDERR, others)


def sample(client: reverb.Client, table: str, count: int) -> Iterator[list[np.ndarray]]:
    """Yields the arrays of `count` items, which the table must already hold."""
    if not count:
        return
    # Reverb announces only a server in this process. A call to any other may have to wait.
    announced = client.server_address in served_here
    with without_status_lines() if announced else contextlib.nullcontext():
        # `client.sample` asks for one item at a time, and waits for another thread at each.
        sampler = client._client.NewSampler(table, count, count)
        first = sampler.GetNextTrajectory()
    for item in itertools.chain([first], (sampler.GetNextTrajectory() for _ in range(count - 1))):
        yield [column[0] for column in item[len(reverb.SampleInfo._fields) :]]


@contextlib.contextmanager
def _redirected(descriptor: int) -> Iterator[None]:
    with _redirection:
        sys.stderr.flush()
        original = os.dup(_STDERR)
        try:
            os.dup2(descriptor, _STDERR)
            yield
        finally:
            os.dup2(original, _STDERR)
            os.close(original)
