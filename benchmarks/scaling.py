"""Measures how collection grows with executors, and what each executor costs.

    python benchmarks/scaling.py [--launcher launchpad|ray] [--seconds 20] [--json]

Three runs are measured once they are under way, and then stopped. None of them trains, so that the
figures are those of collection alone:

- 1 and 4 executors on an environment that sleeps 5 ms a step. The status is 1 if 4 are not at
  least 3.6 times as fast.
- 1 executor on `spread`, where Covey's own cost is nearly all there is.
"""

import argparse
import csv
import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import psutil

TARGET = 3.6
_SECONDS_TO_START = 600


class Sleepy(gymnasium.Env):
    """Stands for a simulator that takes 5 ms a step, on a core of its own."""

    observation_space = gymnasium.spaces.Box(-1, 1, (16,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._age = 0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        time.sleep(0.005)
        self._age += 1
        return self._observe(), 0.0, False, self._age == 25, {}

    def _observe(self) -> np.ndarray:
        return self.np_random.uniform(-1, 1, 16).astype(np.float32)


class Rates(NamedTuple):
    """A run's steady state. The trainer's process also serves replay and reads the reports."""

    steps_per_second: float
    trainer_cores: float
    executor_cores: float
    executor_megabytes: float


def measure(launcher: str, env: str, executors: int, copies: int, seconds: float) -> Rates:
    settings = {
        "num_copies": copies,
        "log_period": 10 * copies * (1 if env != "spread" else 10),
        "samples_per_insert": 1e-6,  # No call comes due, and executors are never held back.
        "replay_size": 100_000,
        "evaluation_period": 10**9,
        "checkpoint_seconds": 10**6,
        "show_progress": "false",
    }
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "covey", "train", "mad4pg", "--env", env, "--steps=1e9"]
        command += [f"--out={folder}", f"--launcher={launcher}", f"--executors={executors}"]
        command += [f"--set={name}={value}" for name, value in settings.items()]
        with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
            try:
                return _watch(run, Path(folder), executors, seconds)
            finally:
                if run.poll() is None:
                    run.send_signal(signal.SIGTERM)
                errors = run.communicate()[1].decode()
                if run.returncode != 128 + signal.SIGTERM:
                    print(errors, file=sys.stderr)


def _watch(run: psutil.Popen, directory: Path, executors: int, seconds: float) -> Rates:
    deadline = time.monotonic() + _SECONDS_TO_START
    while len(_rows(directory)) < 5:
        if run.poll() is not None or time.monotonic() > deadline:
            raise SystemExit("the run did not get under way")
        time.sleep(0.2)
    processes = [run, *run.children(recursive=True)]
    first, started, before = _rows(directory)[-1], time.monotonic(), [*map(_cpu, processes)]
    time.sleep(seconds)
    last, elapsed = _rows(directory)[-1], time.monotonic() - started
    cores = {x: (_cpu(x) - earlier) / elapsed for x, earlier in zip(processes, before, strict=True)}
    owner = str(directory / ".covey-lock")
    (trainer,) = [x for x in processes if owner in [file.path for file in x.open_files()]]
    # Of the other processes with TensorFlow, the evaluator and Launchpad's launcher are idle.
    nodes = [x for x in processes[1:] if x != trainer and _has_tensorflow(x)]
    collectors = sorted(nodes, key=cores.__getitem__)[-executors:]
    steps, duration = (float(last[key]) - float(first[key]) for key in ("steps", "seconds"))
    return Rates(
        steps_per_second=steps / duration,
        trainer_cores=cores[trainer],
        executor_cores=sum(cores[x] for x in collectors) / executors,
        executor_megabytes=sum(x.memory_full_info().uss for x in collectors) / executors / 1e6,
    )


def _rows(directory: Path) -> list[dict[str, str]]:
    path = directory / "metrics" / "executors.csv"
    return list(csv.DictReader(path.read_text().split("\n")[:-1])) if path.exists() else []


def _cpu(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def _has_tensorflow(process: psutil.Process) -> bool:
    return any("libtensorflow" in region.path for region in process.memory_maps())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    usual = "launchpad" if sys.version_info < (3, 11) else "ray"
    parser.add_argument("--launcher", choices=("launchpad", "ray"), default=usual)
    parser.add_argument("--seconds", type=float, default=20, help="how long to measure each run")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args()

    sleepy = f"{Path(__file__).resolve()}:Sleepy"
    one, four = (measure(options.launcher, sleepy, n, 10, options.seconds) for n in (1, 4))
    spread = measure(options.launcher, "spread", 1, 100, options.seconds)
    figures = {
        "steps_per_second_1": one.steps_per_second,
        "steps_per_second_4": four.steps_per_second,
        "speedup": four.steps_per_second / one.steps_per_second,
        "executor_megabytes": four.executor_megabytes,
        "executor_cores": four.executor_cores,
        "trainer_cores_per_executor": (four.trainer_cores - one.trainer_cores) / 3,
        "spread_steps_per_second": spread.steps_per_second,
        "spread_trainer_microseconds_per_step": 1e6
        * spread.trainer_cores
        / spread.steps_per_second,
    }
    if options.json:
        print(json.dumps({"launcher": options.launcher, **figures}))
    else:
        for name, value in figures.items():
            print(f"{name:40}{value:12,.3f}")
    return int(figures["speedup"] < TARGET)


if __name__ == "__main__":
    sys.exit(main())
