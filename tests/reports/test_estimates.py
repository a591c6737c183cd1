import numpy as np
import pytest

from covey.reports.estimates import estimate


def test_the_interquartile_mean_drops_a_quarter_at_either_end():
    assert estimate([np.array([-100.0, 1, 2, 3, 4, 9, 50, 1000])]).iqm == 4.5
    assert estimate([np.array([0.0, 1]), np.array([3.0, 100])]).iqm == 2


def test_runs_are_resampled_within_their_task():
    # Mixed, these would give an interval of almost 0 to 1.
    assert tuple(estimate([np.zeros(4), np.ones(4)])) == (0.5, 0.5, 0.5)


def test_the_interval_of_normal_scores_has_the_width_that_theory_gives():
    # A normal sample's 25%-trimmed mean has a variance of 1.195 / n.
    _, low, high = estimate([np.random.default_rng(0).normal(size=2000)])
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(1.195 / 2000), rel=0.12)


def test_each_point_of_a_curve_has_its_own_estimate():
    scores = np.random.default_rng(0).normal(size=(3, 5))
    np.testing.assert_allclose(np.array(estimate([scores]))[:, 1], estimate([scores[1]]))


def test_one_run_has_no_interval():
    iqm, low, high = estimate([np.array([3.0])])
    assert iqm == 3 and np.isnan([low, high]).all()
