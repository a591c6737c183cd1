"""The process of one run, on this machine or on a host of a Ray cluster."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from covey.errors import NodeError

# The end of its input tells a run to save and stop, so it never outlives the sweep.
_TETHERED_COVEY = """
import runpy, signal
from covey import tether
tether.signal_at_end_of_input(signal.SIGTERM)
runpy.run_module("covey", run_name="__main__")
"""


class Process(Protocol):
    def poll(self) -> int | None:
        """Returns the exit status, or None while it runs. Raises `NodeError` if it is lost."""

    def stop(self) -> None:
        """Tells it to save and end."""


class LocalProcess:
    """Runs `covey` with some arguments, and appends what it prints to a log."""

    def __init__(self, arguments: Sequence[str], log: Path, working_directory: str) -> None:
        if not (log.parent.is_dir() and os.path.isdir(working_directory)):
            raise NodeError(
                f"this host lacks {log.parent} or {working_directory}. A sweep's hosts must share "
                "both, under the same paths."
            )
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _TETHERED_COVEY, *arguments],
                cwd=working_directory,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C is for the sweep, which passes it on once.
            )

    def poll(self) -> int | None:
        if (status := self._process.poll()) is not None:
            self.stop()
        return status

    def stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()


class RayProcess:
    """A `LocalProcess` inside an actor, which claims a CPU for it."""

    def __init__(self, arguments: Sequence[str], log: Path, working_directory: str) -> None:
        import ray

        self._ray: Any = ray
        actor_class = self._ray.remote(LocalProcess).options(
            num_cpus=1, scheduling_strategy="SPREAD"
        )
        self._actor = actor_class.remote(arguments, log, working_directory)
        self._question = self._actor.poll.remote()
        self._has_answered = False

    def poll(self) -> int | None:
        if not self._ray.wait([self._question], timeout=0)[0]:
            return None
        try:
            status = self._ray.get(self._question)
        except self._ray.exceptions.RayError as error:
            raise NodeError(f"Ray lost it: {str(error).strip().splitlines()[-1]}") from None
        self._has_answered = True
        if status is None:
            self._question = self._actor.poll.remote()
        else:
            self._ray.kill(self._actor)
        return status

    def stop(self) -> None:
        with contextlib.suppress(self._ray.exceptions.RayError):
            if self._has_answered:
                self._actor.stop.remote()
            else:  # It may wait for a CPU for ever.
                self._ray.kill(self._actor)
