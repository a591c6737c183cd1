"""Runs one tool's program with the machine to itself, and takes a figure from it."""

import contextlib
import csv
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import psutil

from benchmarks.peers.reporting import MARK
from benchmarks.results import CHECKOUT

TARGET = -10.0
_PATIENCE = 300.0  # Seconds without a figure.
# Ray, Reverb and Launchpad listen on every interface, so theirs is a network of loopback alone.
_ISOLATED = "rllib", "mava"
_ISOLATION = "unshare --map-root-user --net sh -c 'ip link set lo up && exec \"$@\"' sh"
_VARIABLES = {"RAY_USAGE_STATS_ENABLED": "0", "CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}

Figures = dict[str, float]


class Outcome(NamedTuple):
    """A rate or a time. Where the target was not `reached`, the time is that of the last score."""

    figure: float
    reached: bool = True
    score: float | None = None
    steps: int | None = None


def install(tool: str) -> None:
    if tool != "covey":
        subprocess.run(["make", "-s", f".venv-peer-{tool}/.installed"], cwd=CHECKOUT, check=True)


def rate(program: str, seed: int, limit: float) -> Outcome:
    with _figures_of(program, seed) as figures:
        return Outcome(next(x["rate"] for x in figures if "rate" in x))


def time_to_update(program: str, seed: int, limit: float) -> Outcome:
    with _figures_of(program, seed, "trainer") as figures:
        return Outcome(next(x["seconds"] for x in figures if "updates" in x))


def time_to_target(program: str, seed: int, limit: float) -> Outcome:
    """It gives up at the first score past `limit` seconds, and then reports the best one."""
    with _figures_of(program, seed, "evaluation") as figures:
        best = -float("inf")
        while True:
            found = next(figures)
            best, seconds = max(best, found["score"]), found["seconds"]
            if best >= TARGET or seconds >= limit:
                return Outcome(seconds, best >= TARGET, best, int(found["steps"]))


@contextlib.contextmanager
def _figures_of(program: str, seed: int, table: str = "") -> Iterator[Iterator[Figures]]:
    """`program` is a tool's name and its module's arguments, or else a `covey train` command.

    The figures of that command are the rows of its metrics' `table`.
    """
    tool, *arguments = shlex.split(program)
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/output", "w") as output:
        python = sys.executable if tool == "covey" else f".venv-peer-{tool}/bin/python"
        command = [python, "-m", f"benchmarks.peers.with_{tool}", *arguments, f"--seed={seed}"]
        source, parse = Path(output.name), _reported
        if arguments[:1] == ["train"]:
            command[2:] = "covey", *command[3:], f"--out={folder}/run"
            source, parse = Path(folder, f"run/metrics/{table}.csv"), _logged
        command = [*shlex.split(_ISOLATION * (tool in _ISOLATED)), *command]
        variables = os.environ | _VARIABLES | {"TMPDIR": folder, "HOME": folder}
        started = time.monotonic()
        process = psutil.Popen(command, cwd=CHECKOUT, env=variables, stdout=output, stderr=output)
        try:
            yield _followed(source, parse, process, started, output)
        finally:
            _end(process)


def _followed(
    source: Path,
    parse: Callable[[list[str]], list[Figures]],
    process: psutil.Popen,
    started: float,
    output: IO[str],
) -> Iterator[Figures]:
    """Yields each set of figures as it appears, with the "seconds" since the program `started`."""
    count, heard = 0, started
    while time.monotonic() - heard < _PATIENCE:
        ended = process.poll() is not None
        lines = source.read_text(errors="replace").split("\n")[:-1] if source.exists() else []
        for found in parse(lines)[count:]:
            count, heard = count + 1, time.monotonic()
            yield found | {"seconds": heard - started - found.get("uncounted_seconds", 0)}
        if ended:
            break
        time.sleep(0.1)
    said = Path(output.name).read_text(errors="replace")[-3000:]
    sys.exit(f"{said}\n{shlex.join(process.args)} gave no further figures.")


def _reported(lines: list[str]) -> list[Figures]:
    decode = json.JSONDecoder().raw_decode  # Launchpad colours what its nodes print.
    return [decode(line.partition(MARK)[2])[0] for line in lines if MARK in line]


def _logged(lines: list[str]) -> list[Figures]:
    names = {"steps": "steps", "updates": "updates", "mean_return": "score"}
    return [{names[k]: float(row[k]) for k in names if k in row} for row in csv.DictReader(lines)]


def _end(process: psutil.Popen) -> None:
    family = [process, *process.children(recursive=True)] if process.poll() is None else []
    for member in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    psutil.wait_procs(family, timeout=10)
