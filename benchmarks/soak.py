"""Watches a long run's memory and rate once its replay is full, and its pauses for saves.

python -m benchmarks.soak --minutes 60 --launcher launchpad
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.curves import curve

_REPLAY_ROWS = 1_000_000
_EVALUATION_PERIOD = 500_000
_PARTS = 6  # Of the time. Growth is from the first to the last.


class Sample(NamedTuple):
    seconds: float
    memory: float
    disk: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--launcher", default="local")
    options = parser.parse_args()
    settings = (
        f"replay_size={_REPLAY_ROWS}",
        "log_period=1000",
        f"evaluation_period={_EVALUATION_PERIOD}",
    )
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "covey", "train", "mad4pg", "--env=spread", "--steps=1e9"]
        command += [f"--launcher={options.launcher}", f"--out={out}", "--set=show_progress=false"]
        with subprocess.Popen([*command, *(f"--set={x}" for x in settings)]) as process:
            try:
                samples = _watch(process, Path(out), 60 * options.minutes)
            finally:
                process.terminate()
        steps, seconds = map(np.array, curve(Path(out), "executors", "seconds"))
    full = steps > _REPLAY_ROWS
    print(json.dumps(_sizes(samples) | _pace(steps[full], seconds[full])))


def _watch(process: subprocess.Popen, run: Path, seconds: float) -> list[Sample]:
    samples: list[Sample] = []
    while not samples or samples[-1].seconds - samples[0].seconds < seconds:
        time.sleep(2)
        if process.poll() is not None:
            sys.exit("The run has ended.")
        if samples or max(curve(run, "executors", "seconds")[0], default=0) > _REPLAY_ROWS:
            with contextlib.suppress(FileNotFoundError):  # A save has just replaced a file.
                parent = psutil.Process(process.pid)
                sizes = [x.memory_info() for x in [parent, *parent.children(True)]]
                # The kernel may drop the pages of libraries, which would hide a leak.
                memory = sum(x.rss - x.shared for x in sizes)
                disk = sum(file.stat().st_size for file in run.glob("checkpoints/*"))
                samples.append(Sample(time.monotonic(), memory, disk))
    return samples


def _sizes(samples: list[Sample]) -> dict[str, object]:
    parts = [Sample(*part.T) for part in np.array_split(np.array(samples), _PARTS)]
    memory = [float(np.median(part.memory)) for part in parts]
    hours = (np.median(parts[-1].seconds) - np.median(parts[0].seconds)) / 3600
    return {
        "memory_growth_per_hour": (memory[-1] / memory[0] - 1) / hours,
        "memory_mb": [round(x / 1e6) for x in memory],
        "peak_memory_mb": [round(max(part.memory) / 1e6) for part in parts],
        "checkpoint_mb": [round(max(part.disk) / 1e6) for part in parts],
    }


def _pace(steps: np.ndarray, seconds: np.ndarray) -> dict[str, object]:
    """Takes two `[rows]` columns. No save can have paused the run longer than the longest gap."""
    parts = zip(*(np.array_split(x, _PARTS) for x in (seconds, steps)), strict=True)
    gaps = np.diff(seconds)[steps[:-1] % _EVALUATION_PERIOD > 0]  # A local run waits for those.
    return {
        "steps_per_s": [round(np.polyfit(*part, 1)[0]) for part in parts],
        "usual_gap_s": float(np.median(gaps)),
        "longest_gap_s": float(gaps.max()),
    }


if __name__ == "__main__":
    main()
