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


class Noise(NamedTuple):
    """An error that all the runs share, so that no resample shows it."""

    variance: float = 0.0
    degrees_of_freedom: float = 1.0


class _Bootstrap(NamedTuple):
    """`[...]` arrays, but for the `[..., resample]` means. `fewest` runs were made on a task."""

    centre: np.ndarray
    resampled: np.ndarray
    degrees_of_freedom: np.ndarray
    fewest: int

    @property
    def widening(self) -> float:
        """A resample's variance is divided by n, where an unbiased one is by n − 1."""
        return float(np.sqrt(self.fewest / (self.fewest - 1)))


_NO_NOISE = Noise()


def estimate(tasks: Sequence[np.ndarray]) -> Estimate:
    """Takes each task's `[..., run]` scores, and resamples the runs of each task apart."""
    iqm = interquartile_mean(*tasks)
    if _fewest(tasks) < 2:
        return Estimate(iqm, iqm * np.nan, iqm * np.nan)
    own = _bootstrap(tasks, seed=0)
    reach = stats.t.ppf(0.975, own.degrees_of_freedom) * own.widening
    return _spanned(iqm, own.centre, own.resampled, reach)


def difference(
    first: Sequence[np.ndarray], second: Sequence[np.ndarray], noise: Noise = _NO_NOISE
) -> Estimate:
    """Returns the first's interquartile mean less the second's, with Welch's degrees of freedom.

    Each is what `estimate` takes. Their runs are independent, and need not be as many.
    """
    gap = interquartile_mean(*first) - interquartile_mean(*second)
    if _fewest([*first, *second]) < 2:
        return Estimate(gap, gap * np.nan, gap * np.nan)
    one, other = _bootstrap(first, seed=0), _bootstrap(second, seed=1)
    errors = [
        (x.resampled - x.resampled.mean(-1, keepdims=True)) * x.widening for x in (one, other)
    ]
    shared = np.sqrt(noise.variance) * np.random.default_rng(2).standard_normal(RESAMPLES)
    freedom = _welch(
        np.stack(np.broadcast_arrays(*(x.var(-1) for x in errors), noise.variance), -1),
        np.stack(np.broadcast_arrays(*(x.degrees_of_freedom for x in (one, other, noise))), -1),
    )
    middle = (one.resampled - other.resampled).mean(-1, keepdims=True)
    resampled = middle + errors[0] - errors[1] + shared
    return _spanned(gap, one.centre - other.centre, resampled, stats.t.ppf(0.975, freedom))


def episode_noise(gaps: np.ndarray) -> Noise:
    """Takes `[run, episode]` leads over one baseline. Returns what other episodes would change.

    What differs from run to run is left out, as resampling the runs shows it.
    """
    runs, episodes = gaps.shape
    if episodes < 2:
        return Noise()
    residuals = gaps - gaps.mean(0) - gaps.mean(1, keepdims=True) + gaps.mean()
    own = np.sum(residuals**2) / max(runs - 1, 1) / (episodes - 1) / runs
    return Noise(max(gaps.mean(0).var(ddof=1) - own, 0.0) / episodes, episodes - 1)


def probability_of_improvement(
    first: Sequence[np.ndarray], second: Sequence[np.ndarray], second_is_fixed: bool = False
) -> tuple[float, float, float]:
    """Returns how likely a run of the first is to score above one of the second, and its interval.

    It takes each task's `[run]` scores. As in Agarwal et al., a tie counts a half, and the tasks
    weigh the same. Their bootstrap would give three wins of three an interval of no width. This
    is a score interval: Wilson's against a fixed score, and otherwise with the variance that the
    Mann-Whitney statistic has for exponential scores.
    """
    pairs = [*zip(first, second, strict=True)]
    found = float(np.mean([np.mean(1 + np.sign(x[:, None] - y)) / 2 for x, y in pairs]))
    p = np.linspace(0, 1, 1001)

    def variance(n: int, m: int) -> np.ndarray:
        overlap = ((n + m) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))
        return p * (1 - p) / n * (1 if second_is_fixed else (1 + overlap) / m)

    total = sum(variance(len(x), len(y)) for x, y in pairs) / len(pairs) ** 2
    plausible = [found, *p[(p - found) ** 2 <= stats.norm.ppf(0.975) ** 2 * total]]
    return found, float(min(plausible)), float(max(plausible))


def interquartile_mean(*tasks: np.ndarray) -> Array:
    """Pools the tasks' `[..., run]` scores, and averages all but a quarter at either end.

    The quarter is rounded down to whole runs. Each task weighs the same, however many it has.
    """
    total = sum(scores.shape[-1] for scores in tasks)
    return _trimmed(tasks, _once(tasks), total // 4)[..., 0][()]


def _fewest(tasks: Sequence[np.ndarray]) -> int:
    return min(scores.shape[-1] for scores in tasks)


def _bootstrap(tasks: Sequence[np.ndarray], seed: int) -> _Bootstrap:
    # Over several tasks, cutting whole runs shifts the mean by a bias that no resample shows.
    total = sum(scores.shape[-1] for scores in tasks)
    cut = total / 4 if len(tasks) > 1 else total // 4
    centre = _trimmed(tasks, _once(tasks), cut)[..., 0]
    resampled = np.concatenate([_trimmed(tasks, x, cut) for x in _resamples(tasks, seed)], -1)
    return _Bootstrap(centre, resampled, _degrees_of_freedom(tasks), _fewest(tasks))


def _spanned(value: Array, centre: Array, resampled: np.ndarray, reach: Array) -> Estimate:
    """Spans both intervals, each `reach` standard deviations of `[..., resample]` means wide."""
    margin = reach * resampled.std(-1)
    resampled.sort(-1)
    tail = (stats.norm.cdf(-reach) * RESAMPLES).astype(int)[..., None]
    percentiles = [np.take_along_axis(resampled, x, -1)[..., 0] for x in (tail, -1 - tail)]
    ends = [value, centre - margin, centre + margin, *percentiles]
    return Estimate(value, np.min(ends, 0), np.max(ends, 0))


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


def _resamples(tasks: Sequence[np.ndarray], seed: int) -> Iterator[list[np.ndarray]]:
    """Yields the counts of all the resamples, in batches."""
    rng, sizes = np.random.default_rng(seed), [scores.shape[-1] for scores in tasks]
    batch = max(_VALUES_AT_ONCE // sum(scores.size for scores in tasks), 1)
    for done in range(0, RESAMPLES, batch):
        yield [rng.multinomial(n, np.full(n, 1 / n), min(batch, RESAMPLES - done)) for n in sizes]


def _degrees_of_freedom(tasks: Sequence[np.ndarray]) -> np.ndarray:
    """Welch's, as `[...]`. Scores beyond the quartiles move the mean as if they were on them."""
    limits = np.quantile(np.concatenate(tasks, -1), [0.25, 0.75], axis=-1, keepdims=True)
    runs = np.array([scores.shape[-1] for scores in tasks])
    variances = np.stack([x.clip(*limits).var(-1, ddof=1) for x in tasks], -1) / runs
    return _welch(variances, runs - 1)


def _welch(variances: np.ndarray, freedoms: np.ndarray) -> np.ndarray:
    """Returns the `[...]` degrees of freedom of a sum of `[..., part]` errors."""
    variances = variances + np.finfo(float).tiny  # All may be 0.
    shares = variances / variances.sum(-1, keepdims=True)
    return 1 / (shares**2 / freedoms).sum(-1)
