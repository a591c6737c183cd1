"""SAC's targets, policy gradients and temperatures, against numbers worked out apart from them."""

import numpy as np
import pytest
import tensorflow as tf
import tree

from covey.agents import masac, sac
from covey.experiments import tensorflow_setup
from covey.replay.adders import n_step_rows
from covey.specs import ArraySpec, BoxAction, DiscreteAction, GroupSpec, MixedAction, TeamSpec
from covey.trainers.sac.temperature import Temperature
from covey.types import ENTROPY, Record
from tests.trainers.dpg_parts import (
    BATCH,
    BOX,
    GAMMA,
    TEAM,
    TWINS,
    Learner,
    assert_all_close,
    assert_blanks_are_ignored,
    assert_replicas_agree,
    shared_learner,
)
from tests.trainers.sac_in_numpy import SoftLosses

TWO_CHOICES = DiscreteAction((2,), (3, 3), (0, 0), masked=True)
ONE_CHOICE = TEAM.groups["solo"].action


def team_of(action, name="solo", agents="a"):
    return TeamSpec({name: GroupSpec(tuple(agents), ArraySpec((3,)), action)})


@pytest.fixture(scope="module", autouse=True)
def _devices_for_replicas():
    tensorflow_setup.configure(threads=1, replicas=2)


def learner_of(spec=TEAM, **changes):
    usual = {"critic": "centralised", "initial_entropy_weight": 1.0, "critic_layer_norm": False}
    return shared_learner(spec, masac, **usual | changes)


def unpaid(learner):
    """Returns a batch with no reward, no stored entropy and no termination."""
    batch = learner.batch()
    for values in tree.flatten((batch.reward, batch.extras.get(ENTROPY, ()))):
        values[:] = 0
    for values in (*batch.discount.values(), batch.team_discount):
        values[:] = 1
    return batch


def with_constants(learner, logits, values, twin_values=None):
    learner.constant("online/policy/group_solo/head", logits)
    for side in ("online", "target"):
        learner.constant(f"{side}/critic/group_solo/head", values)
        learner.constant(f"{side}/critic/twin/group_solo/head", twin_values or values)
    return learner


def temperature_gradients(gradients):
    return np.array(gradients["(temperatures)"])


@pytest.mark.parametrize(
    ("spec", "changes"),
    [
        (TEAM, {}),
        (TWINS, {"critic": "team"}),
        (team_of(MixedAction(BOX, ONE_CHOICE), agents="ab"), {}),
        (team_of(TWO_CHOICES, agents="ab"), {"twin_critics": False}),
        (team_of(ONE_CHOICE, "team", "ab"), {}),
    ],
    ids=["own critics", "a team's critic", "mixed", "two choices", "a group named team"],
)
@pytest.mark.parametrize("seed", range(2))
def test_targets_and_policy_gradients_are_those_worked_out_in_numpy(spec, changes, seed):
    learner, rng = learner_of(spec, **changes), np.random.default_rng(seed)
    ranges = {"/low": (-3, -1), "/high": (2, 5), "/log_factor": (-2, 0)}
    for ending, bounds in ranges.items():
        named = sorted((k, x) for k, x in learner.start.items() if k.endswith(ending))
        learner.assign({k: rng.uniform(*bounds, x.shape) for k, x in named if "optimiser" not in k})
    batch = learner.batch(seed)
    first, group = next(iter(spec.groups.items()))
    batch.view.present[first][0, :, 1] = False
    batch.view.present[first][2, 1, 0] = batch.discount[first][2, 0, 0] = 0  # It dies.
    if isinstance(group.action, MixedAction):
        batch.action[first][..., -1] = rng.integers(0, 3, (BATCH, 1, 2))
    shapes = {name: (BATCH, 1, x.size, x.action.size) for name, x in spec.groups.items()}
    noise, next_noise = (
        {name: np.float32(rng.normal(0, 0.5, x)) for name, x in shapes.items()} for _ in range(2)
    )
    expected = SoftLosses(spec, learner.config, learner.trainer.save(), batch, noise, next_noise)

    metrics, _, gradients = learner.findings(batch, noise=noise, next_noise=next_noise)
    wanted = expected.critic_metrics()
    assert_all_close({name: metrics[name] for name in wanted}, wanted)
    for name in spec.groups:
        found = learner.policy_gradient(gradients, name)
        assert_all_close(found, expected.policy_gradient(name), 1e-3)


def test_values_of_one_and_zero_have_a_softmax_policy_and_a_soft_value_of_1_313():
    def findings(probs):
        # The option in the middle is illegal, however likely and valuable it is.
        logits = [np.log(probs[0]), 9, np.log(probs[1])]
        learner = with_constants(learner_of(team_of(ONE_CHOICE)), logits, [1, 50, 0])
        batch = unpaid(learner)
        batch.view.legal["solo"][..., 1] = False
        metrics, _, gradients = learner.findings(batch)
        return metrics["mean_target/solo"] / GAMMA, learner.policy_gradient(gradients, "solo")[0]

    value, gradient = findings([0.731, 0.269])
    assert value == pytest.approx(1.313, abs=1e-3)
    assert gradient == pytest.approx([0, 0, 0], abs=1e-3)
    value, gradient = findings([0.5, 0.5])
    assert value == pytest.approx(0.5 + np.log(2))
    assert gradient == pytest.approx([-0.25, 0, 0.25])


def test_twins_that_agree_on_every_action_of_two_choices_give_that_value():
    # Only sums are fitted, so nothing makes the twins divide a value between the choices alike.
    values, twin_values = [1, 2, 3, 0, 0, 3], [3, 4, 5, -2, -2, 1]
    learner = with_constants(learner_of(team_of(TWO_CHOICES)), 0.0, values, twin_values)
    batch = unpaid(learner)
    batch.view.legal["solo"][:] = True
    found = learner.findings(batch)[0]["mean_target/solo"]
    assert found == pytest.approx(GAMMA * (2 + 1 + 2 * np.log(3)), 1e-5)


def test_the_wanted_entropy_of_choices_counts_only_legal_options():
    learner = with_constants(learner_of(team_of(TWO_CHOICES)), 0.0, [0.0] * 6)
    batch = unpaid(learner)
    batch.view.legal["solo"][:] = [True, False, True, False, True, False]
    batch.view.legal["solo"][:2] = True
    entropy = (2 * np.log(9) + 4 * np.log(2)) / 6  # The policy is uniform.
    found = temperature_gradients(learner.findings(batch)[2])
    assert found.ravel() == pytest.approx([0, entropy - 0.2 * entropy], 1e-5)


def test_the_wanted_entropy_of_numbers_is_minus_one_for_each():
    learner = learner_of()
    learner.constant("online/policy/group_pair/head", 0.0)  # A mean of 0, and σ = 1.
    batch = learner.batch()
    noise = tree.map_structure(lambda x: np.full(x.shape, 0.5, "f"), learner.prepared(batch).noise)
    entropy = 2 * (0.5**2 / 2 + np.log(2 * np.pi) / 2 + np.log(1 - np.tanh(0.5) ** 2))
    metrics, _, gradients = learner.findings(batch, noise=noise)
    assert metrics["entropy_of_numbers/pair"] == pytest.approx(entropy, 1e-5)
    assert temperature_gradients(gradients)[0, 0] == pytest.approx([entropy + 2, 0], 1e-5)


@pytest.mark.parametrize(("logits", "step"), [([0, 0, 0], -0.003), ([9, 0, 0], 0.003)])
def test_the_temperature_falls_while_there_is_entropy_to_spare_and_else_rises(logits, step):
    learner = with_constants(learner_of(team_of(ONE_CHOICE)), logits, [0.0] * 3)
    learner.update(learner.batch())
    found = learner.trainer.save()["temperature/group_solo/log_factor"]
    assert found[0] == pytest.approx([0, step], 1e-3)  # Adam's first step is its rate.


def test_the_temperature_waits_while_a_loaded_policy_is_held_back(monkeypatch):
    learner = with_constants(learner_of(team_of(ONE_CHOICE)), 0.0, [0.0] * 3)
    monkeypatch.setattr(learner.trainer, "critic_warm_up", 1)
    moved = []
    for _ in range(2):
        learner.update(learner.batch())
        moved.append(learner.trainer.save()["temperature/group_solo/log_factor"].any())
    assert moved == [False, True]


def test_the_temperature_starts_at_a_tenth_of_the_deviation_of_the_first_counted_rewards():
    temperature = Temperature("solo", TEAM.groups["solo"], shared=True, initial=0.0)
    for rewards, counted in (
        ([5, 6, 7], [0, 0, 0]),
        ([-3, 3, 99], [1, 1, 0]),
        ([0, 1, 9], [1, 1, 1]),
    ):
        temperature.start(tf.constant(rewards, tf.float32), tf.constant(np.bool_(counted)))
    assert temperature().numpy()[0] == pytest.approx([0.3, 0.3])


def test_a_sequence_is_paid_the_entropy_of_each_state_that_its_n_steps_reach():
    learner = with_constants(learner_of(team_of(ONE_CHOICE), recurrent=True), 0.0, [2.0] * 3)
    batch = unpaid(learner)
    batch.valid[:] = False
    batch.valid[:2, :3] = True
    batch.reward["solo"][:] = np.array([1, 2, 4, 99])[:, None]
    batch.discount["solo"][1, 2] = 0  # The first row meets a time limit, and the second ends.
    options = np.array([3, 2, 3, 2, 3])
    batch.view.legal["solo"][:] = (np.arange(3) < options[:, None])[:, None]
    two, three, g = np.log(2), np.log(3), GAMMA
    opening = 1 + g * (two + 2) + g * g * (three + 2)
    cut_short = [opening, 2 + g * (three + 4) + g * g * (two + 2), 4 + g * (two + 2)]
    ended = [opening, 2 + g * (three + 4), 4]
    found = learner.findings(batch)[0]["mean_target/solo"]
    assert found == pytest.approx(np.mean(cut_short + ended), 1e-5)


def test_an_n_step_row_holds_the_discounted_entropy_of_its_later_steps_in_parts():
    spec, steps = team_of(BOX, agents="ab"), 4
    view = spec.blank_view(steps, 1)
    view.present["solo"][:] = True
    ones, over = spec.per_agent(steps, 1, fill=np.float32(1)), np.arange(steps)[:, None] == 2
    entropy = np.float32([1, 2, 4, 8])[:, None, None, None] * np.float32([[1, 10], [100, 1000]])
    history = Record(
        view=view,
        action=spec.blank_actions(steps, 1),
        reward=ones,
        discount=ones,
        last=spec.per_agent(steps, 1, fill=False),
        team_discount=np.ones((steps, 1), np.float32),
        over=over,
        cut=over,
        reached=view,
        extras={ENTROPY: {"solo": entropy}},
    )
    found = n_step_rows(history, 3, n_step=3, gamma=0.5).extras[ENTROPY]["solo"][:, 0]
    sums = np.array([2 / 2 + 4 / 4, 4 / 2, 0])
    assert_all_close(found, sums[:, None, None] * [[1, 10], [100, 1000]])


def test_a_first_batch_without_rewards_leaves_the_gradients_of_a_usual_size():
    # Adam remembers the square of a gradient for thousands of updates.
    learner = learner_of(initial_entropy_weight=0.0)
    metrics = learner.update(unpaid(learner))
    assert max(x for name, x in metrics.items() if "gradient_norm" in name) < 100


def test_the_units_of_reward_change_no_update():
    def weights(unit):
        learner = learner_of(initial_entropy_weight=0.0)
        for seed in range(2):
            batch = learner.batch(seed)
            learner.update(batch._replace(reward={k: unit * x for k, x in batch.reward.items()}))
        return learner.weights("online")

    assert_all_close(weights(1e-3), weights(1e3), 1e-3)


@pytest.mark.parametrize("recurrent", [False, True])
def test_padding_and_absent_agents_change_nothing(recurrent):
    assert_blanks_are_ignored(learner_of(recurrent=recurrent))


def test_a_restored_trainer_makes_the_next_update_of_the_one_that_was_saved():
    learner = learner_of(initial_entropy_weight=0.0)
    learner.update(learner.batch(0))
    saved = learner.trainer.save()
    expected = learner.update(learner.batch(1)), learner.trainer.save()
    fresh = Learner(agent=masac, critic="centralised", critic_layer_norm=False)
    fresh.trainer.restore(saved)
    assert_all_close((fresh.update(fresh.batch(1)), fresh.trainer.save()), expected, 1e-6)


@pytest.mark.parametrize(
    ("spec", "changes"),
    [
        (TEAM, {"critic": "centralised"}),
        pytest.param(TWINS, {"recurrent": True, "shared_weights": False}, marks=pytest.mark.full),
    ],
)
def test_two_replicas_make_the_update_of_one(spec, changes):
    assert_replicas_agree(spec, agent=masac, **changes)


@pytest.mark.full
def test_one_step_paid_minus_the_squared_action_settles_at_the_wanted_entropy():
    # An entropy of -1 needs σ = 0.089, and exp(-a² / α) has that deviation at α = 2σ² = 0.016.
    spec, rng = team_of(BoxAction((1,), (-1.0,), (1.0,))), np.random.default_rng(0)
    changes = {"critic_layers": (32, 32), "target_update_rate": 0.05, "n_step": 1}
    learner = Learner(spec, agent=sac, critic="decentralised", **changes)
    trainer, calls, row = learner.trainer, 20, learner.builder.blank_row(spec)
    batches = tree.map_structure(lambda x: np.tile(x, (200, 128, *[1] * (x.ndim - 1))), row)
    batches.valid[:] = batches.view.present["solo"][:] = True
    for call in range(calls):
        action = batches.action["solo"]
        action[:] = np.tanh(rng.normal(0, 0.3, action.shape))
        batches.reward["solo"][:] = -(action[..., 0] ** 2)
        trainer.progress = call / calls
        trainer.learn_from(tree.map_structure(tf.constant, batches))
        metrics = trainer.take_metrics()
    view = tree.map_structure(lambda x: tf.constant(x[0, :1]), batches.view)
    outputs, _ = trainer.policy.unroll(trainer.policy.features(view), view, {})
    mean, log_stddev = outputs["solo"].numpy()[0, 0, 0]
    assert mean == pytest.approx(0, abs=0.02)
    assert np.exp(log_stddev) == pytest.approx(0.089, rel=0.05)
    assert metrics["temperature_of_numbers/solo"] == pytest.approx(0.016, rel=0.15)
