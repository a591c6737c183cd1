"""Compares each agent's speed in this checkout with its speed at another commit.

python -m benchmarks.paired COMMIT [AGENT...] [--set recurrent=true]

The two run at the same time on one core, and count CPU time, so that a machine whose speed drifts
slows both alike.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import covey
from covey.agents.registry import AGENTS, CONTINUOUS
from covey.cli.values import parse_pairs

_SECONDS = 2.5


def measure(agent: str, env: str, settings: list[str]) -> None:
    """Prints the CPU seconds to the first update and, once told to go on, updates a CPU second."""
    from benchmarks.rig import rig  # That of the commit, as `covey` is.

    assert Path(covey.__file__).is_relative_to(Path.cwd())
    continuous = CONTINUOUS in AGENTS[agent].actions
    env_args = {"continuous_actions": continuous} if env == "spread" else {}
    values = parse_pairs("--set", settings)
    with rig(agent=agent, env=env, env_args=env_args, steps=300_000, **values) as parts:
        parts.fill(parts.table.rows_per_call)
        parts.learn()
        print(time.process_time(), flush=True)
        input()
        time.perf_counter = time.process_time  # The rig's clock.
        print(parts.updates_per_second(_SECONDS))


def compare(agent: str, settings: list[str], checkouts: list[Path]) -> dict[str, float]:
    """Returns the second checkout's figures over the first's."""
    from benchmarks.throughput import TASKS  # Not above: this file also runs in the other commit.

    task = [agent, TASKS.get(agent, "spread")]
    command = [sys.executable, "-c", Path(__file__).read_text(), "--measure", *task]
    pair = [
        subprocess.Popen(
            [*command, *(f"--set={x}" for x in settings)],
            cwd=checkout,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for checkout in checkouts
    ]
    first = [float(x.stdout.readline()) for x in pair]
    for process in pair:
        print(file=process.stdin, flush=True)
    rates = [float(x.communicate()[0]) for x in pair]
    return {"time_to_first_update": first[1] / first[0], "update_rate": rates[1] / rates[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default="HEAD")
    parser.add_argument("agents", nargs="*", default=[*AGENTS])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(*options.measure, options.set)
        return
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as other:
        archive = subprocess.check_output(["git", "archive", options.commit, "covey", "benchmarks"])
        subprocess.run(["tar", "-x", "-C", other], input=archive, check=True)
        checkouts = [Path(other), Path.cwd()]
        for checkout in checkouts:  # Or one side's time would include compiling its source.
            subprocess.run(
                [sys.executable, "-m", "compileall", "-q", checkout / "covey"], check=True
            )
        for agent in options.agents:
            print(
                json.dumps({"agent": agent, **compare(agent, options.set, checkouts)}), flush=True
            )


if __name__ == "__main__":
    main()
