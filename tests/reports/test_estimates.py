import numpy as np
import pytest
from scipy import stats

from benchmarks import coverage as simulated
from benchmarks.coverage import RUNS, SCORES, THREE_TASKS, coverage
from covey.reports.estimates import (
    difference,
    episode_noise,
    estimate,
    interquartile_mean,
    probability_of_improvement,
)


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


def test_the_difference_of_two_triples_has_welchs_interval():
    first, second = np.array([1.0, 2, 6]), np.array([0.0, 1, 1.5])
    gap, *interval = difference([first], [second])
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert gap == pytest.approx(3 - 2.5 / 3) and interval == pytest.approx(expected, rel=0.04)
    assert np.isnan(difference([first], [second[:1]])[1:]).all()


def test_equal_sets_of_runs_are_resampled_apart():
    scores = [np.arange(8.0)]
    _, low, high = difference(scores, scores)
    assert low < -2 and high > 2


def test_only_the_luck_that_all_runs_share_is_the_episodes():
    rng = np.random.default_rng(0)
    gaps = rng.normal(0, 2, 5000) + rng.normal(0, 3, (4, 5000)) + rng.normal(0, 9, (4, 1))
    assert episode_noise(gaps) == pytest.approx((2**2 / 5000, 4999), rel=0.1)


@pytest.mark.parametrize(
    "runs", [5, *(pytest.param(n, marks=pytest.mark.full) for n in (2, 3, 10))]
)
@pytest.mark.parametrize("scores", SCORES)
def test_so_do_the_intervals_of_a_difference_and_of_a_probability(scores, runs):
    studies, least = (
        100 if runs == 5 else 1000,
        0.65 if scores == "two-peaked" and runs < 5 else 0.9,
    )
    shares = [
        simulated.coverage_of_difference(scores, runs, simulated.ALIKE, studies=studies),
        simulated.coverage_of_difference(scores, runs, simulated.STEADIER, studies=studies),
        simulated.coverage_against_baseline(scores, runs, studies),
        simulated.coverage_of_probability(scores, runs, studies),
    ]
    assert min(shares) >= least


def test_the_probability_of_improvement_counts_pairs_and_weighs_tasks_alike():
    # Of the six pairs, (3, 2), (5, 2) and (5, 3) are won, and (3, 3) is a tie.
    first, second = np.array([1, 3, 5]), np.array([2, 3])
    assert probability_of_improvement([first], [second])[0] == pytest.approx(3.5 / 6)
    both = probability_of_improvement([first, np.array([9])], [second, np.array([0, 1, 2, 10])])
    assert both[0] == pytest.approx((3.5 / 6 + 3 / 4) / 2)


def test_it_is_mann_and_whitneys_statistic():
    first, second = (np.random.default_rng(n).integers(5, size=n) for n in (7, 12))
    expected = stats.mannwhitneyu(first, second).statistic / (7 * 12)
    assert probability_of_improvement([first], [second])[0] == pytest.approx(expected)


def test_against_a_fixed_score_its_interval_is_wilsons():
    found = probability_of_improvement([np.arange(5)], [np.full(4, 0.5)], second_is_fixed=True)
    expected = stats.binomtest(4, 5).proportion_ci(method="wilson")
    assert found == pytest.approx((0.8, *expected), abs=1e-3)
