"""Elo ratings, against worked numbers and another way of fitting them."""

import numpy as np
import pytest

from covey.evaluation.ratings import elo


def predicted(ratings):
    """Returns each `[player, opponent]` score, by Elo's formula."""
    return 1 / (1 + 10 ** ((ratings[None] - ratings[:, None]) / 400))


def by_zermelo(points):
    """Returns the likeliest ratings with the first at 0, by Zermelo's iteration."""
    players = range(len(points))
    strengths = [1.0 for _ in players]
    for _ in range(500):
        for i in players:
            others = [j for j in players if j != i]
            won = sum(points[i, j] + 0.01 for j in others)
            met = [(points[i, j] + points[j, i] + 0.02, strengths[j]) for j in others]
            strengths[i] = won / sum(games / (strengths[i] + other) for games, other in met)
    return 400 * np.log10(np.array(strengths) / strengths[0])


def random_table(seed, players=5):
    """Pairs meet unequally often, and some never."""
    rng = np.random.default_rng(seed)
    met = np.triu(rng.random((players, players)) < 0.6, 1) | np.eye(players, k=1, dtype=bool)
    return rng.integers(1, 60, met.shape) / 2 * (met | met.T)


def test_three_wins_in_four_are_a_gap_of_190_8():
    points = np.array([[0, 75], [25, 0]])
    assert elo(points, anchor=1) == pytest.approx([190.8, 0], abs=0.05)
    assert elo(points, anchor=0) == pytest.approx([0, -190.8], abs=0.05)
    assert elo(points) == pytest.approx([95.4, -95.4], abs=0.05)


def test_rock_paper_and_scissors_rate_alike():
    assert elo(100 * np.roll(np.eye(3), 1, axis=0)) == pytest.approx([0, 0, 0], abs=1e-6)


@pytest.mark.parametrize("games", [1, 100, 100_000])
def test_a_player_that_never_loses_is_rated_by_the_smoothed_counts(games):
    gap = 400 * np.log10((games + 0.01) / 0.01)
    assert elo(np.array([[0, games], [0, 0]]), anchor=1)[0] == pytest.approx(gap, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_ratings_are_the_likeliest(seed):
    points = random_table(seed)
    np.testing.assert_allclose(elo(points, anchor=0), by_zermelo(points), atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_players_changes_no_rating(seed):
    points, order = random_table(seed, 7), np.random.default_rng(seed).permutation(7)
    np.testing.assert_allclose(elo(points[order][:, order]), elo(points)[order], atol=0.01)


def test_games_against_oneself_change_no_rating():
    points = random_table(0)
    np.testing.assert_allclose(elo(points + np.diag([9, 0, 50, 3, 1])), elo(points), atol=0.01)


def test_known_ratings_are_recovered_from_games_played_by_them():
    ratings = np.array([0, -150, 80, 300, 420, 700.0])
    wins = np.triu(np.random.default_rng(0).binomial(20_000, predicted(ratings)), 1)
    points = wins + np.tril(20_000 - wins.T, -1)
    np.testing.assert_allclose(elo(points, anchor=0), ratings, atol=6)


def test_a_long_ladder_of_certain_wins_is_fitted():
    # Ratings thousands apart make the likelihood very flat, where a solver may stop early.
    points = 1000 * np.tri(30, k=-1)
    ratings = elo(points, anchor=0)
    smoothed = (points + 0.01) * (1 - np.eye(30))
    expected = ((smoothed + smoothed.T) * predicted(ratings)).sum(axis=1)
    np.testing.assert_allclose(expected, smoothed.sum(axis=1), atol=1e-3)
    assert (np.diff(ratings) > 400).all()


def test_without_games_all_rate_zero():
    assert elo(np.zeros((1, 1))).tolist() == [0]
    assert elo(np.zeros((3, 3))) == pytest.approx([0, 0, 0], abs=1e-6)
