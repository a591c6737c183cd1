"""Writes a run's checkpoints and snapshots, in a thread of its own while training goes on."""

import time
from collections.abc import Callable
from concurrent import futures


class Saver:
    """Runs one save at a time."""

    def __init__(self, period: float) -> None:
        """`period` is the seconds from the end of one save to the start of the next."""
        self._period = period
        self._thread = futures.ThreadPoolExecutor(1, "saver")
        self._under_way: futures.Future[None] | None = None
        self._ended_at = time.monotonic()

    @property
    def is_due(self) -> bool:
        """Raises what the last save raised."""
        if self._under_way and not self._under_way.done():
            return False
        self.wait()
        return time.monotonic() - self._ended_at >= self._period

    def start(self, write: Callable[[], None]) -> None:
        """`write` must read nothing that training changes."""
        assert self._under_way is None
        self._under_way = self._thread.submit(self.run, write)

    def run(self, write: Callable[[], None]) -> None:
        """Saves in the caller's thread, which a second Ctrl-C can interrupt."""
        write()
        self._ended_at = time.monotonic()

    def wait(self) -> None:
        """Returns once the save under way has ended, or raises what it raised."""
        if self._under_way:
            self._under_way.result()
            self._under_way = None

    def close(self) -> None:
        """Lets a save end, as it may be the last before a failure."""
        self._thread.shutdown()
