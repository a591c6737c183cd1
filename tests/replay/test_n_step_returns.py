"""The adder against numbers that were worked out from the definition of an n-step return."""

import pytest

from tests.replay.episodes import Turn, transitions


def summary(rows, agent=0):
    return [
        (row["to"], row["reward"][agent], row["discount"][agent], row["team_discount"])
        for _, row in sorted(rows.items())
    ]


def episode(**ending):
    """Agent a earns 1, 2, 4 and 12, and then 100 in the next episode."""
    turns = [Turn(1, {"a": 1}), Turn(2, {"a": 2}), Turn(3, {"a": 4})]
    return [*turns, Turn(4, {"a": 12}, over=True, **ending), Turn(5, {"a": 100})]


def test_a_termination_ends_the_return():
    assert summary(transitions([episode(terminated="a")], n_step=3, gamma=0.5)) == [
        (3.5, 1 + 1 + 1, 0.25, 0.25),
        (4.5, 2 + 2 + 3, 0, 0),
        (4.5, 4 + 6, 0, 0),
        (4.5, 12, 0, 0),
        (5.5, 100, 1, 1),
    ]


def test_a_time_limit_bootstraps_from_the_true_last_view():
    assert summary(transitions([episode(timed_out="a")], n_step=3, gamma=0.5)) == [
        (3.5, 3, 0.25, 0.25),
        (4.5, 7, 0.25, 0.25),
        (4.5, 10, 0.5, 0.5),
        (4.5, 12, 1, 1),
        (5.5, 100, 1, 1),
    ]


def test_a_one_step_row_leaves_every_factor_of_gamma_to_the_trainer():
    rows = transitions([episode(terminated="a")], n_step=1, gamma=0.5)
    assert summary(rows)[2:4] == [(3.5, 4, 1, 1), (4.5, 12, 0, 0)]


def test_five_steps_at_a_gamma_of_099():
    turns = [Turn(i, {"a": reward}) for i, reward in enumerate([1, -2, 3, 0.5, 10, 1000], start=1)]
    first = summary(transitions([turns], n_step=5, gamma=0.99))[0]
    # 1 - 1.98 + 2.9403 + 0.4851495 + 9.6059601
    assert first == pytest.approx((5.5, 12.0514096, 0.96059601, 0.96059601))


def test_one_agents_end_cuts_the_row_but_not_the_others_bootstrap():
    turns = [
        Turn(1, {"a": 1, "c": 8}),
        Turn(2, {"a": 2, "c": 4}, terminated="a"),
        Turn(3, {"c": 2}),
    ]
    rows = transitions([turns], n_step=3, gamma=0.5)
    assert summary(rows, agent=0) == [(2.5, 2, 0, 0.5), (2.5, 2, 0, 1), (3.5, 0, 0, 1)]
    assert summary(rows, agent=2) == [(2.5, 10, 0.5, 0.5), (2.5, 4, 1, 1), (3.5, 2, 1, 1)]


def test_the_team_goes_on_when_its_last_agent_hands_over_to_a_new_one():
    turns = [Turn(1, {"a": 1}, terminated="a", joined="b"), Turn(2, {"b": 2})]
    rows = transitions([turns], n_step=2, gamma=0.5)
    assert summary(rows)[0] == (1.5, 1, 0, 1)
    assert rows[1]["present"] == ({"a"}, {"b"})
