"""The `covey` command, in this process or in one of its own."""

import contextlib
import csv
import io
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from covey.cli.main import main

CHECKOUT = Path(__file__).parents[2]

# The smallest agent that still trains. Compiling it is most of what its run costs.
TINY = [
    f"--set={setting}"
    for setting in (
        *("policy_layers=4", "critic_layers=4", "batch_size=16", "updates_per_call=2"),
        *("min_replay_size=50", "samples_per_insert=1", "evaluation_episodes=4", "num_copies=5"),
    )
]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def call(*arguments):
    """Runs the command in this process, which spares it the import of TensorFlow."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([*map(str, arguments)])
    return Outcome(status, out.getvalue(), err.getvalue())


def refusal(*arguments):
    """Returns the one line with which the command refuses its input."""
    status, out, err = call(*arguments)
    assert (status, out) == (2, ""), err
    err = re.sub(r"^(covey: running .*\n)+", "", err)  # Stored code is named before it is tried.
    assert err.startswith("covey: ") and err.count("\n") == 1, err
    return err


@contextlib.contextmanager
def started(*arguments, program=("-m", "covey"), **options):
    """Yields the command's process, and kills it if it outlives the block."""
    # Importing Covey here has set TensorFlow's variables, which a user's shell would not have.
    variables = {key: value for key, value in os.environ.items() if not key.startswith("TF_")}
    with subprocess.Popen(
        [sys.executable, *map(str, (*program, *arguments))],
        env=variables | {"PYTHONPATH": str(CHECKOUT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process):
    out, err = process.communicate(timeout=400)
    return Outcome(process.returncode, out, err)


def spawn(*arguments, **options):
    with started(*arguments, **options) as process:
        return finish(process)


def wait_until(condition, process):
    deadline = time.monotonic() + 400
    while not condition():
        assert process.poll() is None, finish(process)
        assert time.monotonic() < deadline
        time.sleep(0.002)


def saved_steps(run):
    """Returns the steps of a run's checkpoint, or 0 without one."""
    with contextlib.suppress(FileNotFoundError):
        manifest = json.loads((run / "checkpoints" / "checkpoint.json").read_text())
        return manifest["progress"]["steps"]
    return 0


def metric_rows(run, table):
    with (run / "metrics" / f"{table}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def files_in(*folders):
    """Returns the bytes of each file, to show that nothing changed."""
    return {x: x.read_bytes() for folder in folders for x in folder.rglob("*") if x.is_file()}
