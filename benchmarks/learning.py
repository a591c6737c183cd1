"""Trains the cases of some suites through the command line, and prints what they score.

    python -m benchmarks.learning pendulum recall

Runs stay under runs/benchmarks, and a finished one is not repeated: delete it to measure again.
"""

import argparse
import functools
import json
import operator
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import plots
from benchmarks.curves import curve
from benchmarks.suites import SUITES, Case, Suite

_CHECKOUT = Path(__file__).resolve().parent.parent
_COVEY = sys.executable, "-m", "covey"
_EVALUATION_SEED = 1000  # Plus the run's. Training has met none of these episodes.
_PICKS: dict[str, Callable[[list[float]], float]] = {
    "first": operator.itemgetter(0),
    "last": operator.itemgetter(-1),
    "largest": max,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--cases", nargs="+", metavar="LABEL", help="only these cases")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--out", type=Path, default=_CHECKOUT / "runs/benchmarks")
    parser.add_argument("--plots", type=Path, metavar="DIR", help="draw each suite into DIR")
    options = parser.parse_args()
    for name in options.suites:
        suite = SUITES[name]
        cases = {k: x for k, x in suite.cases.items() if k in (options.cases or suite.cases)}
        runs = {
            label: [options.out.resolve() / _folder(case, seed) for seed in options.seeds]
            for label, case in cases.items()
        }
        with ThreadPoolExecutor(options.jobs) as pool:
            scores = {
                label: pool.map(measure, [case] * len(options.seeds), options.seeds, runs[label])
                for label, case in cases.items()
            }
            print(f"\n{suite.title}, seeds {options.seeds}\n")
            print("| Case | Measure | Each seed | Mean | Random play | Steps | Time |")
            print("|---" * 7 + "|")
            for label, pending in scores.items():
                results = list(pending)
                for path in suite.measures:
                    print(_row(label, path, results), flush=True)
                for measured, values in _from_metrics(suite, runs[label]).items():
                    print(f"| {' | '.join([label, measured, *_each_and_mean(values)])} | | | |")
        if options.plots and suite.curves:
            plots.draw(suite.title, runs, suite.curves, options.plots / f"{name}.png")


def measure(case: Case, seed: int, run: Path) -> dict[str, Any]:
    """Returns the scores of a run's last snapshot, its "steps" and its command's "seconds"."""
    stored = run.with_name(f"{run.name}.json")
    if not stored.exists():
        started = time.monotonic()
        _covey("train", *shlex.split(case.train), f"--seed={seed}", f"--out={run}")
        seconds = time.monotonic() - started
        flags = *shlex.split(case.evaluate), f"--seed={_EVALUATION_SEED + seed}"
        scores = json.loads(_covey("evaluate", str(run), *flags, "--random", "--json"))
        stored.write_text(json.dumps(scores | {"seconds": seconds}))
    return json.loads(stored.read_text()) | {"steps": curve(run)[0][-1]}


def _covey(*arguments: str) -> str:
    command = [*_COVEY, *arguments]
    done = subprocess.run(command, cwd=_CHECKOUT, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr}")
    return done.stdout


def _folder(case: Case, seed: int) -> Path:
    return Path(re.sub(r"[^\w.]+", "-", case.train), f"seed-{seed}")


def _from_metrics(suite: Suite, runs: list[Path]) -> dict[str, list[float]]:
    """Returns a value for each run, by what it measures. A goal that was never reached is inf."""
    found = {}
    for column, which in suite.logged:
        logged = [curve(run, "trainer", column)[1] for run in runs]
        if all(logged):
            found[f"{which} {column}"] = [_PICKS[which](values) for values in logged]
    if (goal := suite.goal) is not None:
        points = [zip(*curve(run, *suite.curves[0]), strict=True) for run in runs]
        found[f"steps to {goal:g}"] = [
            next((steps for steps, value in each if value >= goal), np.inf) for each in points
        ]
    return found


def _each_and_mean(values: list[float]) -> tuple[str, str]:
    def text(value: float) -> str:
        return f"{value:.4g}" if abs(value) < 10_000 else f"{value:.0f}"

    return ", ".join(map(text, values)), text(float(np.mean(values)))


def _row(label: str, path: str, results: list[dict[str, Any]]) -> str:
    def look_up(scores: dict[str, Any]) -> Any:
        return functools.reduce(operator.getitem, path.split("/"), scores)

    values = [look_up(result) for result in results]
    cells = (
        label,
        path,
        *_each_and_mean(values),
        f"{np.mean([look_up(result['random']) for result in results]):.4g}",
        f"{max(result['steps'] for result in results):,.0f}",
        f"{np.median([result['seconds'] for result in results]):.0f} s",
    )
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
