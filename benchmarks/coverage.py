"""How often a report's 95% intervals hold the truth, in simulated studies."""

import numpy as np
from scipy import stats

from covey.reports.estimates import difference, episode_noise, estimate, probability_of_improvement

SCORES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.exponential(size=shape),
    "heavy-tailed": lambda rng, shape: rng.standard_t(2, shape),
    "two-peaked": lambda rng, shape: rng.normal(size=shape) + 6 * (rng.random(shape) < 0.5),
}
# Each task's level and spread.
ONE_TASK, THREE_TASKS = [(0, 1)], [(0, 1), (2, 0.3), (5, 2)]
RUNS = 2, 3, 5, 10, 30
# The other method's spread, as a multiple of the first's.
ALIKE, STEADIER = 1, 0.25


def coverage(scores, runs, tasks=ONE_TASK, studies=1000):
    draw = _drawing(scores, tasks)
    truth = _true_iqm(draw(100_000))
    return _share(truth, *estimate(draw((studies, runs)))[1:])


def coverage_of_difference(scores, runs, spread=ALIKE, tasks=ONE_TASK, studies=1000):
    draw = _drawing(scores, tasks)

    def other(shape):
        return [spread * x - 1 for x in draw(shape)]

    truth = _true_iqm(draw(100_000)) - _true_iqm(other(100_000))
    return _share(truth, *difference(draw((studies, runs)), other((studies, runs)))[1:])


def coverage_against_baseline(scores, runs, studies=1000, episodes=100):
    """The luck of the episodes, which all runs share, moves a lead as much as a run's own does."""
    draw, rng = _drawing(scores, ONE_TASK), np.random.default_rng(1)
    truth, intervals = _true_iqm(draw(100_000)), []
    for _ in range(studies):
        luck = rng.normal(size=episodes) * episodes**0.5 + rng.normal(size=(runs, episodes))
        gaps = draw((runs, 1))[0] + luck
        intervals.append(difference([gaps.mean(1)], [np.zeros(4)], episode_noise(gaps))[1:])
    return _share(truth, *np.transpose(intervals))


def coverage_of_probability(scores, runs, studies=1000):
    draw = _drawing(scores, ONE_TASK)
    truth = np.mean(draw(1_000_000)[0] + 1 > draw(1_000_000)[0])
    found = [probability_of_improvement([draw(runs)[0] + 1], draw(runs)) for _ in range(studies)]
    return _share(truth, *np.transpose(found)[1:])


def _drawing(scores, tasks):
    rng = np.random.default_rng(0)
    return lambda shape: [level + spread * SCORES[scores](rng, shape) for level, spread in tasks]


def _true_iqm(tasks):
    return stats.trim_mean(np.concatenate(tasks), 0.25)


def _share(truth, low, high):
    return np.mean((low <= truth) & (truth <= high))


TABLES = {
    "A score: one task, three tasks": lambda *cell: [
        coverage(*cell, tasks) for tasks in (ONE_TASK, THREE_TASKS)
    ],
    "A difference: like spreads, unlike spreads, three tasks, a baseline": lambda *cell: [
        *(coverage_of_difference(*cell, spread) for spread in (ALIKE, STEADIER)),
        coverage_of_difference(*cell, tasks=THREE_TASKS),
        coverage_against_baseline(*cell),
    ],
    "The probability of improvement": lambda *cell: [coverage_of_probability(*cell)],
}

if __name__ == "__main__":
    for title, shares in TABLES.items():
        print(f"\n{title}\n| Runs |", " | ".join(map(str, RUNS)), "|")
        for name in SCORES:
            cells = (", ".join(f"{x:.0%}" for x in shares(name, runs)) for runs in RUNS)
            print(f"| {name} |", " | ".join(cells), "|", flush=True)
