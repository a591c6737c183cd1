"""How often a report's 95% interval holds the true interquartile mean, in simulated studies."""

import numpy as np
from scipy import stats

from covey.reports.estimates import estimate

SCORES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.exponential(size=shape),
    "heavy-tailed": lambda rng, shape: rng.standard_t(2, shape),
    "two-peaked": lambda rng, shape: rng.normal(size=shape) + 6 * (rng.random(shape) < 0.5),
}
# Each task's level and spread.
ONE_TASK, THREE_TASKS = [(0, 1)], [(0, 1), (2, 0.3), (5, 2)]
RUNS = 2, 3, 5, 10, 30


def coverage(scores, runs, tasks=ONE_TASK, studies=1000):
    rng = np.random.default_rng(0)

    def draw(shape):
        return [level + spread * SCORES[scores](rng, shape) for level, spread in tasks]

    truth = stats.trim_mean(np.concatenate(draw(100_000)), 0.25)
    _, low, high = estimate(draw((studies, runs)))
    return np.mean((low <= truth) & (truth <= high))


if __name__ == "__main__":
    print("| Runs |", " | ".join(map(str, RUNS)), "|")
    for name in SCORES:
        cells = [[coverage(name, n, x) for x in (ONE_TASK, THREE_TASKS)] for n in RUNS]
        print(f"| {name} |", " | ".join(f"{a:.0%}, {b:.0%}" for a, b in cells), "|", flush=True)
