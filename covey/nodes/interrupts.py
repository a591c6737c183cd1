"""Turns Ctrl-C, SIGTERM and their like into a request to save and stop."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

from covey.nodes.watchdog import STOPPING

ACKNOWLEDGEMENT = "got {}. Saving, and then stopping."


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run. It was saved first, unless `steps` is None."""

    def __init__(self, signal_number: int, directory: Path, steps: int | None) -> None:
        super().__init__(signal_number, directory, steps)
        self.signal_number = signal_number
        self.directory = directory
        self.steps = steps

    def __str__(self) -> str:
        if self.steps is None:
            return f"stopped, with {self.directory} as it was last saved"
        return f"stopped at {self.steps:,} steps, and saved in {self.directory}"


class StopRequest:
    """Call it to learn whether a signal has come.

    Attributes:
        at_next_signal: what the main thread then does instead of noting it.
    """

    def __init__(self) -> None:
        self.signal_number = 0
        self.at_next_signal: Callable[[], None] | None = None
        self._handled = False

    def __call__(self) -> bool:
        return self.signal_number != 0

    def handle(self, number: int, _frame: FrameType | None) -> None:
        if action := self.at_next_signal:
            self.at_next_signal = None
            action()
        elif self._handled and number == signal.SIGINT:
            raise KeyboardInterrupt  # A second Ctrl-C does not wait. The last checkpoint stands.
        else:
            self.signal_number, self._handled = number, True


@contextlib.contextmanager
def deferred() -> Iterator[StopRequest]:
    """Notes signals during the block. Python delivers them only to the main thread."""
    request = StopRequest()
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in STOPPING:
                if number == signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN:
                    continue  # As under `nohup`.
                previous = signal.signal(number, request.handle)
                stack.callback(signal.signal, number, previous or signal.SIG_DFL)
        yield request


def acknowledgement(number: int) -> str:
    return ACKNOWLEDGEMENT.format(signal.Signals(number).name)


_forking = threading.local()


def _before_fork() -> None:
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING)


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_fork() -> None:
    """An environment may fork a helper, whose signals must end it, and not stop the run."""
    if isinstance(getattr(signal.getsignal(signal.SIGTERM), "__self__", None), StopRequest):
        signal.set_wakeup_fd(-1)
        for number in (x for x in STOPPING if callable(signal.getsignal(x))):
            # Ctrl-C is for the run, which needs the helper until it has saved.
            signal.signal(number, signal.SIG_IGN if number == signal.SIGINT else signal.SIG_DFL)
    _after_fork()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_fork)
