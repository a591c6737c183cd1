"""Times each family's learner on a uniform and on a prioritised table, with default settings.

python -m benchmarks.priorities
"""

import argparse
import contextlib
import json

import numpy as np

from benchmarks.peers.reporting import rate
from benchmarks.rig import rig
from benchmarks.throughput import task_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    agents = ["qmix", "mad4pg", "refer", "maac", "multi-explore"]
    parser.add_argument("--agents", nargs="+", default=agents)
    parser.add_argument("--turns", type=int, default=8, help="of a second for each table")
    options = parser.parse_args()
    for agent in options.agents:
        print(json.dumps({"agent": agent} | _rates(agent, options.turns)), flush=True)


def _rates(agent: str, turns: int) -> dict[str, float]:
    """The tables take turns, so that the machine's drift falls on both."""
    with contextlib.ExitStack() as opened:
        both = [
            opened.enter_context(rig(agent=agent, **task_of(agent), prioritised=x))
            for x in (False, True)
        ]
        for parts in both:
            parts.fill(100_000 // parts.table.steps_per_row)
        rates = [[rate(parts.learn, 1) for parts in both] for _ in range(turns)]
    uniform, prioritised = np.mean(rates, axis=0)
    return {"uniform": uniform, "prioritised": prioritised, "cost": 1 - prioritised / uniform}


if __name__ == "__main__":
    main()
