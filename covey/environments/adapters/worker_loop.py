"""What a worker process does: it answers requests until its connection ends."""

from __future__ import annotations

import contextlib
import faulthandler
import signal
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from covey import tether
from covey.environments.adapters import wire
from covey.environments.adapters.copies import Copies
from covey.errors import NodeError, UsageError

SHOW_STACK = signal.SIGRTMAX - 1  # The worker then writes its threads' stacks to its report.


def serve(descriptor: int, report: int) -> None:
    """It speaks first, to show that it has started. After a failure it says why, and leaves."""
    # A scheduler signals all of a job's processes, and the run needs its workers until it saves.
    signal.signal(signal.SIGTERM, lambda *_: None)
    tether.signal_at_end_of_input(signal.SIGKILL)
    # An idle thread takes this signal, which would cut short a simulator's calls in the main one.
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_BLOCK, [SHOW_STACK])
    faulthandler.register(SHOW_STACK, report)
    connection = Connection(descriptor)
    try:
        with contextlib.closing(_Requests()) as requests:
            connection.send_bytes(wire.encoded(None))
            while request := _next_request(connection):
                connection.send_bytes(wire.encoded(requests.answer(*request)))
    except BaseException as error:
        failure: Exception = NodeError(
            f"the environment failed in a worker:\n{traceback.format_exc()}"
        )
        if isinstance(error, UsageError):
            failure = UsageError(str(error)).about(error.key)
        with contextlib.suppress(ConnectionError):
            connection.send_bytes(wire.encoded(failure))


class _Requests:
    """A request is "call", "make" or "close", or a method of the copies that "make" has built."""

    def __init__(self) -> None:
        self._copies: Copies | None = None

    def answer(self, name: str, *arguments: Any) -> Any:
        if name == "call":
            return arguments[0](*arguments[1:])
        if name == "make":
            self._copies = Copies(*arguments)
            return self._copies.declared()
        return self.close() if name == "close" else getattr(self._copies, name)(*arguments)

    def close(self) -> None:
        copies, self._copies = self._copies, None
        if copies:
            copies.close()


def _next_request(connection: Connection) -> tuple[Any, ...] | None:
    try:
        return wire.decoded(connection.recv_bytes())
    except (EOFError, ConnectionError):
        return None
