"""Films a run's weights in a process of their own, as a renderer may crash or hang."""

import contextlib
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent import futures
from pathlib import Path

import numpy as np

from covey import tether
from covey.console import warn
from covey.environments import credentials
from covey.environments.registry import TASKS
from covey.errors import UsageError
from covey.experiments import tensorflow_setup
from covey.experiments.plan import Plan
from covey.nodes.evaluator import EvaluatorNode
from covey.runs.directory import RunDirectory
from covey.runs.trackers.process import NONE


class Filming:
    """Makes the tracker's videos while training goes on, and no more once one has failed."""

    def __init__(self, plan: Plan, run: RunDirectory) -> None:
        self._plan, self._run = plan, run
        draws = plan.profile.draws or plan.names["env"] in TASKS
        self._wanted = plan.settings.tracker_videos * (draws and plan.settings.tracker != NONE)
        self._thread = futures.ThreadPoolExecutor(1, "filming")
        self._jobs: list[futures.Future[None]] = []
        self._process: subprocess.Popen[bytes] | None = None

    def add_evaluation(self, before: int, steps: int, weights: Sequence[np.ndarray]) -> None:
        """Films the first in each share of the budget. The one before was at `before` steps."""
        budget = self._plan.experiment.steps
        if steps < budget and steps * self._wanted // budget > before * self._wanted // budget:
            self.add(steps, weights)

    def add(self, steps: int, weights: Sequence[np.ndarray]) -> None:
        if self._wanted:
            self._jobs.append(self._thread.submit(self._film, steps, weights))

    def is_done(self, seconds: float) -> bool:
        """Waits so long at most."""
        return not futures.wait(self._jobs, seconds).not_done

    def close(self) -> None:
        self._wanted = 0
        self._thread.shutdown(wait=False, cancel_futures=True)
        while not self.is_done(0.1) and any(job.running() for job in self._jobs):
            if self._process:
                self._process.kill()

    def _film(self, steps: int, weights: Sequence[np.ndarray]) -> None:
        if not self._wanted or (path := self._run.video_path(steps)).exists():
            return
        try:
            problem = self._film_elsewhere(pickle.dumps((self._plan.payload(), weights, path)))
        except Exception as error:  # Its factory may be bound to this process.
            problem = str(error)
        if problem and self._wanted:
            self._wanted = 0
            problem = credentials.scrubbed(problem, self._plan.experiment.env_args)
            warn(f"the run goes without videos: {problem}")

    def _film_elsewhere(self, job: bytes) -> str:
        """Returns why it failed, if it did."""
        seconds = self._plan.settings.stall_seconds
        with (
            tempfile.TemporaryFile() as errors,
            subprocess.Popen(
                [sys.executable, "-m", __name__],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,
            ) as process,
        ):
            self._process = process
            assert process.stdin
            try:
                with contextlib.suppress(BrokenPipeError):  # Its status follows.
                    while job:
                        job = job[process.stdin.write(job) :]
                status = process.wait(seconds)
            except subprocess.TimeoutExpired:
                process.kill()
                return f"one took more than stall_seconds, {seconds:g}."
            errors.seek(0)
            lines = errors.read().decode(errors="replace").strip().splitlines()
        if status == 1 and lines:
            return lines[-1]
        return f"the process that films ended with status {status}." if status else ""


def _film_as_told() -> None:
    payload, weights, path = pickle.load(sys.stdin.buffer)
    tether.signal_at_end_of_input(signal.SIGKILL)
    tensorflow_setup.configure(threads=1, use_gpu=False)
    try:
        EvaluatorNode(payload.open()).film(weights, Path(path))
    except UsageError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _film_as_told()
