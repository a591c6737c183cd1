"""Whole updates of the MACAAC trainer. Its limits, in order, are 2 bumps and 6 of noise."""

import numpy as np
import pytest

from covey.agents import macaac
from covey.executors.costs import EPISODE_COSTS
from covey.executors.episodes import COST
from covey.replay.horizon import with_time_left
from tests.trainers import maac_in_numpy
from tests.trainers.maac_parts import (
    GAMMA,
    assert_as_in_numpy,
    builder_of,
    learner_of,
    transitions,
)
from tests.trainers.refer_in_numpy import under

pytestmark = pytest.mark.xdist_group("maac")


def after_episodes(learner, episodes, multipliers=(0.5, 0.5)):
    """Returns the checkpoint once it has recorded each episode's bumps, noise and length."""
    trainer = learner.restarted({"multipliers": np.float32(multipliers)})
    trainer.record({EPISODE_COSTS: episodes})
    return trainer.save()


def constant_critic(learner, name, value):
    """Returns the weights with which a critic gives every action the same value."""
    heads = {
        key: 0 * x for key, x in learner.start.items() if f"/{name}/" in key and "/head/" in key
    }
    heads[f"online/{name}/group_scouts/head/b"] += value
    heads[f"online/{name}/group_tower/head/b"] += value / 2  # Its action is two choices.
    return heads


def checked_update(learner, changes=None):
    return assert_as_in_numpy(maac_in_numpy.update, learner, changes=changes)


def test_an_update_is_the_one_worked_out_in_numpy():
    checked_update(learner_of(macaac))


def test_the_multipliers_start_apart_and_wait_for_a_first_episode():
    learner = learner_of(macaac)
    first = learner.start["multipliers"].tolist()
    assert 0 < min(first) < max(first) < 2
    assert learner.usual_update[1]["multipliers"].tolist() == first


def test_new_multipliers_price_the_same_rows_and_then_move_by_the_excess_but_not_below_zero():
    learner = learner_of(macaac)
    start = after_episodes(learner, [[4, 1, 25], [6, 3, 25]], multipliers=(3, 0.02))
    metrics, state = checked_update(learner, changes=start)
    assert state["multipliers"] == pytest.approx([3 + 0.01 * (5 - 2), 0])
    assert [metrics["multiplier/bumps"], metrics["multiplier/noise"]] == list(state["multipliers"])
    assert (metrics["measured_cost/bumps"], metrics["measured_cost/noise"]) == (5, 2)


def test_the_critics_estimate_is_a_steady_cost_times_the_length_of_an_episode():
    learner = learner_of(macaac, cost_estimate="critic")
    batch = transitions(learner)
    batch.valid[-3:] = False  # These hold terminations.
    start = after_episodes(learner, [[100, 100, 20], [100, 100, 30]])
    start |= constant_critic(learner, "penalty_0", 0.4 / (1 - GAMMA))
    start |= constant_critic(learner, "penalty_1", 0.2 / (1 - GAMMA))
    metrics, state = learner.update(batch, start)
    assert [metrics["valued_cost/bumps"], metrics["valued_cost/noise"]] == pytest.approx(
        [10, 5], 1e-5
    )
    assert state["multipliers"] == pytest.approx([0.5 + 0.01 * (10 - 2), 0.5 + 0.01 * (5 - 6)])


def test_with_a_horizon_it_allows_for_values_that_shrink_towards_the_end_of_an_episode():
    learner = learner_of(macaac, cost_estimate="critic", horizon=4)
    batch = transitions(learner)
    batch = batch._replace(view=with_time_left(batch.view, 0.5))
    start = after_episodes(learner, [[100, 100, 4]])
    values = [sum(GAMMA**k for k in range(left)) for left in (4, 3, 2, 1)]  # Of a steady 1.
    start |= constant_critic(learner, "penalty_0", 0.4 * np.mean(values))
    assert learner.update(batch, start)[0]["valued_cost/bumps"] == pytest.approx(4 * 0.4, 1e-5)


def test_old_episodes_fade_once_the_window_is_full():
    state = after_episodes(learner_of(macaac), [[0, 8, 10], [0, 0, 10]] * 2 + [[8, 0, 30]])
    recent = under("recent_episodes/", state)
    assert recent["count"] == 4 and recent["means"] == pytest.approx([2, 3, 15])


def test_evaluations_within_the_limits_rank_by_return_and_the_others_below_by_excess():
    def score(mean_return, bumps):
        means = {"mean_return": mean_return, COST + "bumps": bumps, COST + "noise": 0.0}
        return builder_of(macaac).score(means)

    assert score(-5, 2.0) > score(-900, 0.0) > score(0, 2.1) > score(50, 3.0)
