"""Starts a private Ray, or joins a cluster."""

import contextlib
import logging
import signal
import socket
import threading
from collections.abc import Iterator

import ray

from covey.errors import UsageError
from covey.launchers.ray import private


def require_reachable(address: str) -> None:
    """Raises `UsageError` at once, where Ray would try for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "/" in address or not (host and port.isdecimal() and int(port) < 2**16):
        raise UsageError(
            f"address = {address!r}: it should be auto, or the HOST:PORT that `ray start --head` "
            "printed. Run Covey on a host of the cluster."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise UsageError(f"no Ray cluster answers at {address}: {error}.") from error


@contextlib.contextmanager
def connected(address: str | None, num_executors: int, num_gpus: int = 0) -> Iterator[str]:
    """Yields this host's address in the cluster. The script's own connection is left open.

    The numbers size a private Ray, for which there is no `address`.
    """
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            if threading.current_thread() is threading.main_thread():
                # Ray installs a handler of its own, and leaves it behind.
                previous = signal.getsignal(signal.SIGTERM) or signal.SIG_DFL
                stack.callback(signal.signal, signal.SIGTERM, previous)
            stack.enter_context(
                private.started(num_executors + 1, num_gpus)
                if address is None
                else _joined(address)
            )
        yield ray.util.get_node_ip_address()


@contextlib.contextmanager
def _joined(address: str) -> Iterator[None]:
    try:
        try:
            ray.init(address, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise UsageError(f"cannot join the Ray cluster at {address}: {error}") from error
        yield
    finally:
        ray.shutdown()
