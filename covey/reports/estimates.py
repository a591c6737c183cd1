"""Interquartile means with stratified bootstrap intervals.

Agarwal et al., "Deep Reinforcement Learning at the Edge of the Statistical Precipice".
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from covey.types import Array

RESAMPLES = 2000
_VALUES_AT_ONCE = 5_000_000


class Estimate(NamedTuple):
    """An interquartile mean and its 95% interval, which is NaN without two runs on each task."""

    iqm: Array
    low: Array
    high: Array


def estimate(tasks: Sequence[np.ndarray]) -> Estimate:
    """Takes each task's `[..., run]` scores, and resamples the runs of each task apart."""
    iqm = interquartile_mean(*tasks)
    if min(scores.shape[-1] for scores in tasks) < 2:
        return Estimate(iqm, iqm * np.nan, iqm * np.nan)
    result = stats.bootstrap(
        tasks,
        interquartile_mean,
        n_resamples=RESAMPLES,
        batch=max(_VALUES_AT_ONCE // sum(scores.size for scores in tasks), 1),
        axis=-1,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    return Estimate(iqm, *result.confidence_interval)


def interquartile_mean(*tasks: np.ndarray, axis: int = -1) -> Array:
    """Pools the tasks' `[..., run]` scores, and averages all but a quarter at either end."""
    return stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis)
