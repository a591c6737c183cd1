"""What an environment's own Python costs, and what agents with unlike names do.

    python -m benchmarks.environments --env-python .venv-env-newest

That Python needs mpe2.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import time
from typing import Any

import numpy as np
from gymnasium import spaces

from benchmarks.tasks.trade import Trade
from covey.environments.random_play import random_steps
from covey.environments.registry import EnvironmentSource

_AGENTS = 16
_ROUNDS, _STEPS = 15, 40


class Street(Trade):
    """The feeder's spaces for sixteen homes, which are numbered or each have a name."""

    readings, length = 5, 48
    control = spaces.Box(-5, 5, (1,))

    def __init__(self, named: bool) -> None:
        super().__init__()
        names = (chr(ord("a") + i) * 3 if named else f"agent_{i}" for i in range(_AGENTS))
        self.possible_agents = tuple(names)

    def _start(self) -> None:
        pass

    def _read(self) -> tuple[np.ndarray, ...]:
        return tuple(self.rng.random((self.readings, _AGENTS)))

    def _advance(self, actions: np.ndarray) -> np.ndarray:
        return -np.abs(actions)


def rate_under(python: str) -> float:
    """Returns its steps a second over those of an ordinary worker. The two take turns."""
    with contextlib.ExitStack() as opened:
        plays = []
        for each in ("", python):
            source = EnvironmentSource("pettingzoo:mpe2/simple_spread", python=each)
            environment = opened.enter_context(contextlib.closing(source.make(10, 0, workers=1)))
            plays.append(random_steps(environment, seed=0))
        rounds = [[_seconds_for(play) for play in plays] for _ in range(_ROUNDS)]
    return statistics.median(ordinary / own for ordinary, own in rounds)


def _seconds_for(play: Any) -> float:
    started = time.perf_counter()
    for _ in range(_STEPS):
        next(play)
    return time.perf_counter() - started


def seconds_to_first_update(agent: str, named: bool) -> float:
    """Counts from the start of a new process."""
    code = (
        "import covey; from benchmarks.rig import rig\n"
        f"with rig(agent={agent!r}, env='benchmarks.environments:Street', steps=100_000, "
        f"env_args={{'named': {named}}}) as parts:\n"
        "    parts.fill(parts.table.rows_per_call); parts.learn()"
    )
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--env-python", required=True, metavar="PYTHON")
    figures = {"own_python_rate": rate_under(parser.parse_args().env_python)}
    for agent in ("mad4pg", "mappo"):
        numbered, named = (seconds_to_first_update(agent, x) for x in (False, True))
        figures[f"{agent}_numbered_s"], figures[f"{agent}_named_ratio"] = numbered, named / numbered
    print(json.dumps({name: round(x, 2) for name, x in figures.items()}))


if __name__ == "__main__":
    main()
