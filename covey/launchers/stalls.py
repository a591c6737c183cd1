"""Notices a node that the run waits for in vain."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

import tqdm
from typing_extensions import Self

from covey.launchers.failures import NodeError

_WARNING_SHARE = 0.2
_LEAST_SECONDS_TO_START = 300.0  # Importing TensorFlow on a busy machine is no stall.


class StallWatch:
    """Warns from a thread of its own, as the stalled node may be the one that uses it."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._awaited: dict[str, tuple[float, bool]] = {}  # Since when, and whether to start.
        self._warned_after: dict[str, float] = {}
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._warn, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def expect(self, node: str, starting: bool = False) -> None:
        """Starts the node's clock, unless it runs already."""
        self._awaited.setdefault(node, (time.monotonic(), starting))

    def release(self, node: str) -> None:
        self._awaited.pop(node, None)

    @contextlib.contextmanager
    def waiting_for(
        self, node: str, should_stop: Callable[[], bool] = lambda: False
    ) -> Iterator[Callable[[], bool]]:
        """Times a call in this thread. Yields `should_stop`, made to count as a sign of life."""

        def alive_and_should_stop() -> bool:
            self._awaited[node] = time.monotonic(), False
            return should_stop()

        self.expect(node)
        try:
            yield alive_and_should_stop
        finally:
            self.release(node)

    def require_progress(self) -> None:
        """Raises `NodeError` for a node that has been silent for too long."""
        for node, seconds, starting in self._silences():
            if seconds > self._limit(starting):
                raise NodeError(
                    f"the run stalled: {_complaint(node, seconds, starting)}. "
                    "If that is no fault, resume with a higher stall_seconds."
                )

    def _limit(self, starting: bool) -> float:
        return max(self._stall_seconds, _LEAST_SECONDS_TO_START if starting else 0)

    def _silences(self) -> list[tuple[str, float, bool]]:
        awaited, now = self._awaited.copy(), time.monotonic()
        return [(node, now - since, starting) for node, (since, starting) in awaited.items()]

    def _warn(self) -> None:
        while not self._ended.wait(0.5):
            for node, seconds, starting in self._silences():
                # A node that is slow every time is named again only when it is much slower.
                again = 4 * self._warned_after.get(node, 0.0)
                if seconds > max(_WARNING_SHARE * self._limit(starting), again):
                    self._warned_after[node] = seconds
                    warn(f"{_complaint(node, seconds, starting)}.")


def warn(message: str) -> None:
    """Writes a line above the progress bar."""
    tqdm.tqdm.write(f"covey: {message}", file=sys.stderr)


def _complaint(node: str, seconds: float, starting: bool) -> str:
    return f"waited {seconds:.0f} s for {node}" + (" to start" if starting else "")
