"""Interquartile means, with stratified bootstrap intervals that hold for few runs.

The statistic and the resampling are those of Agarwal et al., "Deep Reinforcement Learning at the
Edge of the Statistical Precipice". Their percentile interval never passes the extreme runs, so it
is far too narrow for a handful. This one spans two of Hesterberg's, from "What Teachers Should Know
About the Bootstrap": Student's t with the bootstrap's standard error, which reaches past the runs,
and the expanded percentile interval, which follows skewed and two-peaked scores.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from covey.types import Array

RESAMPLES = 2000
_VALUES_AT_ONCE = 2_000_000


class Estimate(NamedTuple):
    """An interquartile mean and its 95% interval, which is NaN without two runs on each task."""

    iqm: Array
    low: Array
    high: Array


def estimate(tasks: Sequence[np.ndarray]) -> Estimate:
    """Takes each task's `[..., run]` scores, and resamples the runs of each task apart."""
    iqm = interquartile_mean(*tasks)
    fewest = min(scores.shape[-1] for scores in tasks)
    if fewest < 2:
        return Estimate(iqm, iqm * np.nan, iqm * np.nan)
    # Over several tasks, cutting whole runs shifts the mean by a bias that no resample shows.
    total = sum(scores.shape[-1] for scores in tasks)
    cut = total / 4 if len(tasks) > 1 else total // 4
    centre = _trimmed(tasks, _once(tasks), cut)[..., 0]
    resampled = np.concatenate([_trimmed(tasks, counts, cut) for counts in _resamples(tasks)], -1)
    # A resample's variance is divided by n, where an unbiased one is by n − 1.
    reach = stats.t.ppf(0.975, _degrees_of_freedom(tasks)) * np.sqrt(fewest / (fewest - 1))
    margin = reach * resampled.std(-1)
    resampled.sort(-1)
    tail = (stats.norm.cdf(-reach) * RESAMPLES).astype(int)[..., None]
    percentiles = [np.take_along_axis(resampled, x, -1)[..., 0] for x in (tail, -1 - tail)]
    ends = [iqm, centre - margin, centre + margin, *percentiles]
    return Estimate(iqm, np.min(ends, 0), np.max(ends, 0))


def interquartile_mean(*tasks: np.ndarray) -> Array:
    """Pools the tasks' `[..., run]` scores, and averages all but a quarter at either end.

    The quarter is rounded down to whole runs. Each task weighs the same, however many it has.
    """
    total = sum(scores.shape[-1] for scores in tasks)
    return _trimmed(tasks, _once(tasks), total // 4)[..., 0][()]


def _trimmed(tasks: Sequence[np.ndarray], counts: Sequence[np.ndarray], cut: float) -> np.ndarray:
    """Returns `[..., resample]` means, without the weight of `cut` runs at either end.

    `counts` are each task's `[resample, rank]`: how often its run of that rank was drawn.
    """
    pooled = np.concatenate([np.sort(scores) for scores in tasks], -1)
    total = pooled.shape[-1]
    weights = np.concatenate([x * (total / len(tasks) / x.shape[-1]) for x in counts], -1)
    if len(tasks) > 1:  # One task's scores are in order, so all points share their weights.
        weights = np.moveaxis(weights[:, pooled.argsort()], 0, -2)
    kept = np.diff(weights.cumsum(-1).clip(cut, total - cut), prepend=cut)
    return (kept @ np.sort(pooled)[..., None])[..., 0] / (total - 2 * cut)


def _once(tasks: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.ones((1, scores.shape[-1])) for scores in tasks]


def _resamples(tasks: Sequence[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Yields the counts of all the resamples, in batches."""
    rng, sizes = np.random.default_rng(0), [scores.shape[-1] for scores in tasks]
    batch = max(_VALUES_AT_ONCE // sum(scores.size for scores in tasks), 1)
    for done in range(0, RESAMPLES, batch):
        yield [rng.multinomial(n, np.full(n, 1 / n), min(batch, RESAMPLES - done)) for n in sizes]


def _degrees_of_freedom(tasks: Sequence[np.ndarray]) -> np.ndarray:
    """Welch's, as `[...]`. Scores beyond the quartiles move the mean as if they were on them."""
    limits = np.quantile(np.concatenate(tasks, -1), [0.25, 0.75], axis=-1, keepdims=True)
    runs = np.array([scores.shape[-1] for scores in tasks])
    variances = np.stack([x.clip(*limits).var(-1, ddof=1) for x in tasks], -1) / runs
    variances += np.finfo(float).tiny  # All may be 0.
    shares = variances / variances.sum(-1, keepdims=True)
    return 1 / (shares**2 / (runs - 1)).sum(-1)
