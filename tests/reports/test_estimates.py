import numpy as np
import pytest
from scipy import stats

from benchmarks.coverage import RUNS, SCORES, THREE_TASKS, coverage
from covey.reports.estimates import estimate, interquartile_mean


def test_the_interquartile_mean_drops_a_quarter_at_either_end():
    assert estimate([np.array([-100.0, 1, 2, 3, 4, 9, 50, 1000])]).iqm == 4.5
    assert estimate([np.array([0.0, 1]), np.array([3.0, 100])]).iqm == 2


@pytest.mark.parametrize("runs", [1, 2, 3, 5, 6, 7])
def test_tasks_with_as_many_runs_are_pooled_as_rliable_does(runs):
    scores = np.random.default_rng(runs).normal(size=(3, runs))
    assert interquartile_mean(*scores) == pytest.approx(stats.trim_mean(scores, 0.25, None))


def test_a_task_with_more_runs_weighs_no_more():
    assert interquartile_mean(np.zeros(2), np.ones(10)) == pytest.approx(0.5)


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


@pytest.mark.parametrize("runs", [2, 3])
def test_two_or_three_runs_get_students_interval(runs):
    scores = np.array([1.0, 2, 6][:runs])
    expected = stats.t.interval(0.95, runs - 1, scores.mean(), stats.sem(scores))
    _, low, high = estimate([scores])
    assert high - low == pytest.approx(np.ptp(expected), rel=0.04)


@pytest.mark.parametrize("runs", RUNS)
@pytest.mark.parametrize("scores", SCORES)
def test_the_interval_holds_the_truth_95_times_in_100(scores, runs):
    # Half of all pairs and a quarter of all triples fall on one peak, and hide the other.
    least = 0.75 if scores == "two-peaked" and runs <= 3 else 0.92
    assert least < coverage(scores, runs) < 0.99


@pytest.mark.parametrize(
    "runs", [3, *(pytest.param(n, marks=pytest.mark.full) for n in (2, 5, 10))]
)
@pytest.mark.parametrize("scores", SCORES)
def test_so_does_the_interval_over_all_tasks(scores, runs):
    assert coverage(scores, runs, THREE_TASKS, studies=200 if runs == 3 else 1000) > 0.89


def test_cutting_whole_runs_does_not_move_the_interval_off_the_truth():
    # Of nine runs, two go at either end. The middle half has a sixth from either outer task.
    _, low, high = estimate([level + np.array([-1e-4, 0, 1e-4]) for level in (0, 0.1, 1)])
    assert low < (0 + 4 * 0.1 + 1) / 6 < high < low + 0.03
