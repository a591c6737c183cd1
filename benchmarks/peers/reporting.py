"""What the tools' programs share. It runs on Python 3.9, with no package but NumPy."""

import json
import os
import time
from collections.abc import Callable

import numpy as np

MARK = "figures: "  # The tools print lines of their own.
EPISODE = 25
AGENTS = "agent_0", "agent_1", "agent_2"
# The matched work of learners.
POLICY_LAYERS, CRITIC_LAYERS, BATCH = (64, 64), (128, 128), 256
SECONDS = 4.0  # Of a measured rate.


def report(**figures: float) -> None:
    os.write(1, f"\n{MARK}{json.dumps(figures)}\n".encode())


def rate(
    work: Callable[[], float], seconds: float = SECONDS, before: Callable[[], None] = lambda: None
) -> float:
    """Returns how much `work` reports in a second, after two calls to warm up."""
    amounts, times = [], []
    while len(times) < 3 or sum(times[2:]) < seconds:
        before()
        started = time.perf_counter()
        amounts.append(work())
        times.append(time.perf_counter() - started)
    return sum(amounts[2:]) / sum(times[2:])


class Scorer:
    """Reports a policy's mean return on mpe2's simple_spread, and how long all such play took."""

    def __init__(self, continuous: bool, episodes: int = 100) -> None:
        self._continuous, self._episodes, self._seconds = continuous, episodes, 0.0

    def __call__(self, act: Callable[[np.ndarray], np.ndarray], steps: int) -> None:
        """`act` maps `[episode, agent, 18]` observations to `[episode, agent, ...]` actions."""
        started = time.perf_counter()
        copies = [simple_spread(self._continuous) for _ in range(self._episodes)]
        seen, total = [x.reset(seed=seed)[0] for seed, x in enumerate(copies)], 0.0
        for _ in range(EPISODE):
            actions = act(np.array([[x[agent] for agent in AGENTS] for x in seen]))
            for index, copy in enumerate(copies):
                seen[index], rewards, *_ = copy.step(dict(zip(AGENTS, actions[index])))
                total += np.mean([*rewards.values()])
        self._seconds += time.perf_counter() - started
        report(score=total / self._episodes, steps=steps, uncounted_seconds=self._seconds)


def simple_spread(continuous: bool) -> object:
    from mpe2 import simple_spread_v4

    return simple_spread_v4.parallel_env(continuous_actions=continuous)
