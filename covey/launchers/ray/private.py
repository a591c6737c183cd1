"""Starts a Ray on this machine that is closed to other hosts and to other users.

Whoever gets into a Ray can run code as its user.
"""

import contextlib
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil
import ray

from covey.launchers.ray import credentials, internals
from covey.launchers.ray.reaper import reaping
from covey.replay.private_socket import opened

_SMALLEST_OBJECT_STORE = 80 * 2**20  # Data goes through Reverb.
_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    # Despite its name, this is the only switch that keeps Ray on 127.0.0.1, on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_worker_niceness": "0",  # At Ray's 15, any other work on the machine starves executors.
    "RAY_REDIS_ADDRESS": None,
    # These ask for a runtime environment, which takes an agent. Workers inherit this process's.
    "RAY_RUNTIME_ENV_HOOK": None,
    "RAY_JOB_CONFIG_JSON_ENV_VAR": None,
}


@contextlib.contextmanager
def started(num_cpus: int, num_gpus: int) -> Iterator[None]:
    """Connects this process to a new Ray. Its processes and files end with the block."""
    earlier = psutil.Process().children(recursive=True)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(_private_folder()))
        stack.enter_context(credentials.configured(_VARIABLES | credentials.new(folder)))
        (folder / "ray").mkdir()
        # This path to it leaves Ray's sockets within their 107 bytes.
        session = f"/proc/{os.getpid()}/fd/{stack.enter_context(opened(folder / 'ray'))}"
        try:
            with internals.without_other_services():
                ray.init(
                    "local",
                    num_cpus=num_cpus,
                    num_gpus=num_gpus,
                    object_store_memory=_SMALLEST_OBJECT_STORE,
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    _temp_dir=session,
                )
            processes = set(psutil.Process().children()).difference(earlier)
            stack.enter_context(reaping(processes, folder))
            yield
        finally:
            ray.shutdown()


def _private_folder() -> "tempfile.TemporaryDirectory[str]":
    """Ray makes its own folders writable by everyone, so they go inside this one."""
    parent = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()).absolute()
    parent.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="covey-ray-", dir=parent, ignore_cleanup_errors=True)
