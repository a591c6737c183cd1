"""The prices of costs under both rules. The limits, in order, are 2 bumps and 10 of noise."""

import numpy as np
import pytest
import tensorflow as tf
import tree

from covey.agents import masac, matd3
from covey.environments.signals import COSTS
from covey.executors.costs import EPISODE_COSTS, blank_costs
from covey.experiments import tensorflow_setup
from covey.replay.adders import blank_rows
from covey.specs import ArraySpec, GroupSpec, TeamSpec
from covey.trainers.multipliers import multipliers_for
from tests.trainers.dpg_parts import BOX, TRIO, assert_replicas_agree, shared_learner

LIMITS = {"noise": 10.0, "bumps": 2.0}
RULES = "gradient", "pi"
SOLO = TeamSpec({"solo": GroupSpec(("a",), ArraySpec((1,)), BOX)})


@pytest.fixture(scope="module", autouse=True)
def _devices_for_replicas():
    tensorflow_setup.configure(threads=1, replicas=2)


def multipliers_of(rule, **changes):
    usual = {"limits": LIMITS, "cost_window": 1, "discount": 0.5, "multiplier_rule": rule}
    gains = {"proportional_gain": 2.0, "integral_gain": 60.0}
    return multipliers_for(matd3.Config(**usual | gains | changes), seed=0)


def priced(multipliers, rewards, costs=None, steps=None):
    """Takes a row's `[time]` rewards, of which `steps` are real, and `[time, cost + 1, ...]`."""
    batch = blank_rows(SOLO, len(rewards), blank_costs(SOLO, 2, len(rewards)))
    batch.view.present["solo"][:] = batch.valid[:, :steps] = True
    batch.reward["solo"][0, :, 0] = rewards
    if costs is not None:
        batch.extras[COSTS]["solo"] = np.float32(costs)[None, :, None]
    batch = tree.map_structure(tf.constant, batch)
    multipliers.observe(batch)
    return multipliers.priced(batch).reward["solo"].numpy().ravel()


def stepped(multipliers, progress, episode=None):
    """Returns the prices after any episode's bumps, noise and length."""
    multipliers.record({EPISODE_COSTS: [episode]} if episode else {})
    multipliers.step(tf.constant(progress, tf.float32))
    return multipliers.state()["multipliers"].numpy()


def controller(**changes):
    """Returns one that has seen rewards with a deviation of 3."""
    multipliers = multipliers_of("pi", **changes)
    priced(multipliers, [1, 7, 1000], steps=2)
    return multipliers


@pytest.mark.parametrize("rule", RULES)
def test_an_n_step_row_pays_for_its_discounted_costs(rule):
    multipliers = multipliers_of(rule)
    multipliers.state()["multipliers"].assign([3, 0.1])
    found = priced(multipliers, [5], [[[1, 0, 4], [10, 20, 0], [1, 1, 1]]])
    assert found == pytest.approx([5 - 3 * (1 + 4 / 4) - 0.1 * (10 + 20 / 2)])


@pytest.mark.parametrize("rule", RULES)
def test_each_step_of_a_sequence_pays_for_its_own_costs(rule):
    multipliers = multipliers_of(rule)
    multipliers.state()["multipliers"].assign([3, 0.1])
    found = priced(multipliers, [5, 6, 7], [[1, 10, 1], [0, 20, 1], [4, 0, 1]])
    assert found == pytest.approx([5 - 3 - 1, 6 - 2, 7 - 12])


def test_gradient_ascent_moves_by_the_excess_and_stops_at_zero():
    multipliers = multipliers_of("gradient", multiplier_rate=0.1)
    multipliers.state()["multipliers"].assign([1, 1])
    assert stepped(multipliers, 0.1) == pytest.approx([1, 1])  # No episode has ended.
    assert stepped(multipliers, 0.2, [5, 4, 20]) == pytest.approx([1.3, 0.4])
    assert stepped(multipliers, 0.2) == pytest.approx([1.6, 0])


def test_the_controller_adds_the_relative_excess_to_its_integral_over_progress():
    multipliers = controller()  # It aims at 1.8 and 9.
    assert stepped(multipliers, 0.1).tolist() == [0, 0]
    # The excesses are 3.6 / 7.2 and -6 / 12, and the unit is a tenth of 3 for a mean step's cost.
    unit, integral = 0.3 / (5.4 / 20), 60 * 0.01 * 0.5
    expected = [unit * np.expm1(integral + 2 * 0.5), 0]
    assert stepped(multipliers, 0.11, [5.4, 3, 20]) == pytest.approx(expected, 1e-3)
    assert stepped(multipliers, 0.11) == pytest.approx(expected, 1e-3)
    # Bumps are on target and keep their unit. Noise has no credit from its time below the limit.
    expected = [unit * np.expm1(integral), 0.3 / (27 / 20) * np.expm1(60 * 0.02 * 0.5 + 2 * 0.5)]
    assert stepped(multipliers, 0.13, [1.8, 27, 20]) == pytest.approx(expected, 1e-3)


def test_progress_that_is_set_back_leaves_the_integral_as_it_is():
    multipliers = controller(integral_gain=2.0, proportional_gain=0.0)
    unit = 0.3 / (5.4 / 20)
    assert stepped(multipliers, 1.0, [5.4, 0, 20])[0] == pytest.approx(unit * np.expm1(1), 1e-3)
    assert stepped(multipliers, 0.5)[0] == pytest.approx(unit * np.expm1(1), 1e-3)
    assert stepped(multipliers, 0.6)[0] == pytest.approx(unit * np.expm1(1.1), 1e-3)


def test_a_limit_that_cannot_be_met_leaves_a_finite_price_that_falls_once_it_is():
    multipliers, unit = controller(), 0.3 / (5.4 / 20)
    assert stepped(multipliers, 0.9, [5.4, 0, 20])[0] == pytest.approx(unit * np.expm1(10), 1e-3)
    found = stepped(multipliers, 1.0, [0, 0, 20])[0]
    assert found == pytest.approx(unit * np.expm1(10 - 6 - 2), 1e-3)


def test_a_limit_of_zero_has_no_price_until_it_is_broken():
    multipliers = controller(limits={"bumps": 0.0, "noise": 0.0})
    assert stepped(multipliers, 0.1, [0, 0, 20]).tolist() == [0, 0]
    expected = [0.3 / (4 / 20) * np.expm1(0.6 + 2), 0]
    assert stepped(multipliers, 0.11, [4, 0, 20]) == pytest.approx(expected, 1e-3)


def test_a_price_that_outweighs_the_rewards_rises_slowly_and_falls_as_fast_as_ever():
    multipliers, unit = multipliers_of("pi", proportional_gain=0.0), 0.3 / (5.4 / 20)
    priced(multipliers, [1, 7], [[0, 0, 1], [2, 0, 1]])  # The deviations are 3 and 1.
    multipliers.state()["multipliers"].assign([12, 0])
    integral = 60 * 0.1 * 0.5 / (1 + (12 / 3 / 2) ** 2)
    assert stepped(multipliers, 0.1, [5.4, 0, 20])[0] == pytest.approx(
        unit * np.expm1(integral), 1e-3
    )
    multipliers.state()["multipliers"].assign([12, 0])
    found = stepped(multipliers, 0.105, [0, 0, 20])[0]
    assert found == pytest.approx(unit * np.expm1(integral - 60 * 0.005), 1e-3)


def test_the_last_trace_of_a_cost_hardly_raises_the_price_under_a_limit_of_zero():
    multipliers = controller(limits={"bumps": 0.0, "noise": 0.0}, proportional_gain=0.0)
    stepped(multipliers, 0.01, [4, 0, 20])
    expected = 0.3 / (4 / 20) * np.expm1(60 * 0.01 + 60 * 0.5 * 4e-4 / 0.04)
    assert stepped(multipliers, 0.51, [4e-4, 0, 20])[0] == pytest.approx(expected, 2e-3)


def test_the_critics_loss_counts_the_prices_and_changes_nothing():
    learner = shared_learner(TRIO, agent=matd3, limits=LIMITS, cost_window=1)
    batch, trainer = learner.batch(), learner.trainer
    for costs in batch.extras[COSTS].values():
        costs[:] = 0
        costs[..., 0, 0] = 1
    poorer = trainer.critic_loss(batch._replace(reward={"trio": batch.reward["trio"] - 2}))
    state = learner.start | {"multipliers": np.float32([2, 0])}
    trainer.restore(state)
    assert trainer.critic_loss(batch) == pytest.approx(poorer, 1e-5)
    np.testing.assert_equal(trainer.save(), state)


@pytest.mark.parametrize("seed", range(3))
def test_the_controller_charges_the_same_share_of_reward_in_any_units(seed):
    def run(reward_unit, cost_units):
        rng, units, found = np.random.default_rng(seed), np.array([*cost_units, 1]), []
        limits = {"bumps": 2.0 * cost_units[0], "noise": 10.0 * cost_units[1]}
        multipliers = multipliers_of("pi", limits=limits, cost_window=3)
        for update in range(8):
            rewards, costs = rng.normal(size=4), rng.uniform(size=(4, 3))
            paid = priced(multipliers, reward_unit * rewards, units * costs)
            found.append(rewards - paid / reward_unit)
            stepped(multipliers, update / 100, list(units * rng.uniform([1, 5, 10], [6, 30, 30])))
        return np.array(found)

    expected = run(1, (1, 1))
    assert expected[-1].min() > 0.01
    np.testing.assert_allclose(run(1e3, (1e-3, 50)), expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("rule", RULES)
def test_restored_multipliers_go_on_as_the_saved_ones_do(rule):
    saved, fresh = (multipliers_of(rule, cost_window=3) for _ in range(2))
    priced(saved, [1, 7])
    stepped(saved, 0.02, [9, 30, 20])
    stepped(saved, 0.03, [1, 10, 25])
    for name, variable in fresh.state().items():
        variable.assign(saved.state()[name])
    expected = stepped(saved, 0.05, [4, 12, 20])
    assert expected.all() and stepped(fresh, 0.05, [4, 12, 20]).tolist() == expected.tolist()


def test_a_teams_critic_bears_the_whole_price_however_many_agents_are_present():
    learner = shared_learner(TRIO, matd3, limits=LIMITS, cost_window=1)
    learner.assign({"multipliers": [3, 0.1]})
    batch = learner.batch()
    batch.view.present["trio"][:3, :, 0] = False
    batch.reward["trio"][:] = [0, 6, 9]
    batch.team_discount[:] = 0
    batch.extras[COSTS]["trio"][:] = [[1, 0], [10, 20], [1, 1]]
    expected = 5 - 3 - 0.1 * (10 + 0.8 * 20)
    assert learner.update(batch)["mean_target/team"] == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("rule", [pytest.param("gradient", marks=pytest.mark.full), "pi"])
def test_two_replicas_price_costs_as_one_does(rule):
    settings = {"limits": LIMITS, "cost_window": 1, "multiplier_rule": rule}
    episodes = {EPISODE_COSTS: [[5, 30, 20]]}
    assert assert_replicas_agree(TRIO, episodes, agent=masac, **settings)["multiplier/bumps"] > 0
