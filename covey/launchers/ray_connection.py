"""Starts a private Ray, or joins a cluster."""

import contextlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from typing import Any

import psutil
import ray

from covey.errors import UsageError
from covey.launchers.reaper import reaping

_SMALLEST_OBJECT_STORE = 80 * 2**20  # Data goes through Reverb.
_PRIVATE_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this is the only switch that keeps Ray on 127.0.0.1, on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_worker_niceness": "0",  # At Ray's 15, any other work on the machine starves executors.
}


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
def connected(address: str | None, num_executors: int) -> Iterator[str]:
    """Yields this host's address in the cluster. The script's own connection is left open."""
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            if threading.current_thread() is threading.main_thread():
                # Ray installs a handler of its own, and leaves it behind.
                previous = signal.getsignal(signal.SIGTERM) or signal.SIG_DFL
                stack.callback(signal.signal, signal.SIGTERM, previous)
            stack.enter_context(_private(num_executors) if address is None else _joined(address))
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


@contextlib.contextmanager
def _private(num_executors: int) -> Iterator[None]:
    earlier = psutil.Process().children(recursive=True)
    with contextlib.ExitStack() as after_shutdown:
        try:
            with _closed_to_other_hosts():
                ray.init(
                    "local",
                    num_cpus=num_executors + 1,
                    num_gpus=0,
                    object_store_memory=_SMALLEST_OBJECT_STORE,
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                )
            started = set(psutil.Process().children()).difference(earlier)
            after_shutdown.enter_context(reaping(started))
            yield
        finally:
            ray.shutdown()


@contextlib.contextmanager
def _closed_to_other_hosts() -> Iterator[None]:
    """Changes what `ray.init` has no arguments for, and changes it back."""
    with contextlib.ExitStack() as stack:

        def replace(owner: Any, name: str, value: Any) -> None:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        for name, value in _PRIVATE_VARIABLES.items():
            if name in os.environ:
                stack.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                stack.callback(os.environ.pop, name)
            os.environ[name] = value
        replace(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False)  # Read at import.
        # Even without a dashboard or usage statistics, this process asks cloud metadata servers.
        replace(ray._private.node.Node, "start_api_server", lambda *_, **__: None)
        yield
