"""Watches a long run's memory and rate once its replay is full.

python -m benchmarks.soak --minutes 20 --launcher launchpad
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

_REPLAY_ROWS = 300_000
_COMPARED_SHARE = 0.2  # Of the time, at either end.


class Sample(NamedTuple):
    seconds: float
    steps: float
    memory: float
    disk: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--launcher", default="local")
    options = parser.parse_args()
    settings = f"replay_size={_REPLAY_ROWS}", "log_period=5000", "evaluation_period=100000"
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "covey", "train", "mad4pg", "--env=spread", "--steps=1e9"]
        command += [f"--launcher={options.launcher}", f"--out={out}", "--set=show_progress=false"]
        with subprocess.Popen([*command, *(f"--set={x}" for x in settings)]) as process:
            try:
                samples = _watch(process, Path(out), 60 * options.minutes)
            finally:
                process.terminate()
    print(json.dumps(_figures(samples)))


def _watch(process: subprocess.Popen, run: Path, seconds: float) -> list[Sample]:
    samples: list[Sample] = []
    while not samples or samples[-1].seconds - samples[0].seconds < seconds:
        time.sleep(2)
        if process.poll() is not None:
            sys.exit("The run has ended.")
        steps = max(curve(run, "executors", "seconds")[0], default=0)
        if steps > _REPLAY_ROWS:
            with contextlib.suppress(FileNotFoundError):  # A save has just replaced a file.
                parent = psutil.Process(process.pid)
                memory = sum(x.memory_info().rss for x in [parent, *parent.children(True)])
                disk = sum(file.stat().st_size for file in run.glob("checkpoints/*"))
                samples.append(Sample(time.monotonic(), steps, memory, disk))
    return samples


def _figures(samples: list[Sample]) -> dict[str, object]:
    count = int(_COMPARED_SHARE * len(samples))
    parts = [
        Sample(*np.array(samples[i : i + count]).T)
        for i in range(0, len(samples) - count + 1, count)
    ]
    memory = [float(np.median(part.memory)) for part in parts]
    rates = [float(np.polyfit(part.seconds, part.steps, 1)[0]) for part in parts]
    return {
        "memory_ratio": memory[-1] / memory[0],
        "rate_ratio": rates[-1] / rates[0],
        "memory_mb": [round(x / 1e6) for x in memory],
        "steps_per_s": [round(x) for x in rates],
        "checkpoint_mb": [round(max(part.disk) / 1e6) for part in parts],
    }


if __name__ == "__main__":
    main()
