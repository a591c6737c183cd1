"""What TD3 adds to DDPG: twin critics, smoothed next actions and delayed policy steps."""

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf

from covey.agents import mad4pg, matd3, td3
from covey.experiments import tensorflow_setup
from covey.specs import ArraySpec, BoxAction, DiscreteAction, GroupSpec, MixedAction, TeamSpec
from tests.trainers.dpg_parts import (
    BATCH,
    TRIO,
    Learner,
    assert_all_close,
    assert_blanks_are_ignored,
    assert_replicas_agree,
    shared_learner,
)

NUMBER = BoxAction((1,), (-1.0,), (1.0,))
PLAIN = {"v_min": -1.0, "v_max": 1.0, "output_penalty": 0.0}  # Critics give values as they are.
AS_TD3 = {"twin_critics": True, "target_noise": 0.2, "policy_period": 2, "critic_target": "delayed"}


@pytest.fixture(scope="module", autouse=True)
def _devices_for_replicas():
    tensorflow_setup.configure(threads=1, replicas=2)


class Action(snt.Module):
    """Picks the action from the inputs of a critic that sees one number and one agent."""

    def __call__(self, inputs):
        return inputs[:, 1:-1]


def reading_the_action(action, weights):
    """Returns TD3 with Q = `weights` · a in all four critics."""
    learner = Learner(
        TeamSpec({"solo": GroupSpec(("a",), ArraySpec((1,)), action)}),
        lambda role, group: Action() if role == "critic" else None,
        td3,
        critic="decentralised",
        **PLAIN,
    )
    for side in ("online/critic", "online/critic/twin", "target/critic", "target/critic/twin"):
        head = f"{side}/group_solo/head"
        learner.assign({f"{head}/w": np.array(weights)[:, None], f"{head}/b": 0})
    return learner


def paid(learner, reward):
    """Returns a batch without terminations."""
    batch = learner.batch()
    for name in batch.reward:
        batch.reward[name][:], batch.discount[name][:] = reward, 1
    batch.team_discount[:] = 1
    return batch


def next_value(learner, outputs, normal):
    learner.constant("target/policy/group_solo/head", outputs)
    noise = {"solo": np.zeros((BATCH, 1, 1, len(outputs)), np.float32) + np.float32(normal)}
    batch = paid(learner, 0)
    batch.action["solo"][:] = 0
    return (
        learner.findings(batch, next_noise=noise)[0]["mean_target/solo"] / learner.config.discount
    )


def test_next_actions_take_clipped_noise_and_stay_within_their_bounds():
    learner = reading_the_action(NUMBER, [1])
    for mean, draw, expected in (0.8, 0.7, 1), (0.1, 0.7, 0.6), (0.8, -0.3, 0.5), (-0.8, -9, -1):
        assert next_value(learner, [np.arctanh(mean)], draw / 0.2) == pytest.approx(expected, 1e-5)


def test_smoothing_leaves_choices_and_missing_bounds_alone():
    box = BoxAction((2,), (-np.inf, -1.0), (np.inf, 1.0))
    learner = reading_the_action(MixedAction(box, DiscreteAction((), (2,), (0,))), [1, 2, 4, 8])
    found = next_value(learner, [3, np.arctanh(0.9), 0, 5], [1, 1, 1, -1])
    assert found == pytest.approx(3.2 + 2 * 1 + 8, 1e-5)


@pytest.mark.parametrize("targets", [(3, 5), (5, 3)])
def test_both_critics_fit_the_target_of_the_lower_one(targets):
    learner = shared_learner(TRIO, matd3, discount=0.9, **PLAIN)
    for twin, target, online in zip(("", "/twin"), targets, (1.7, 4.7), strict=True):
        learner.constant(f"target/critic{twin}/group_team/head", target)
        learner.constant(f"online/critic{twin}/group_team/head", online)
    metrics, gradients, _ = learner.findings(paid(learner, 1))
    assert metrics["mean_target/team"] == pytest.approx(3.7)
    assert metrics["critic_loss/team"] == pytest.approx((2**2 + 1**2) / 2, 1e-5)
    biases = [x.item() for x in gradients if x.shape == (1, 1)]
    assert biases == pytest.approx([-2, 1], 1e-5)


def test_the_policy_climbs_the_first_critic_alone_and_without_noise():
    learner = reading_the_action(NUMBER, [3])
    twin = "online/critic/twin/group_solo/head"
    learner.assign({f"{twin}/w": -7, f"{twin}/b": -100})
    learner.constant("online/policy/group_solo/head", np.arctanh(0.5))
    gradients = learner.findings(learner.batch())[2]
    assert learner.policy_gradient(gradients, "solo").item() == pytest.approx(-3 * (1 - 0.5**2))


def test_twins_start_from_different_weights():
    state = shared_learner(TRIO, matd3).builder.make_trainer(TRIO, iter(()), seed=0).save()
    first, twin = (state[f"online/critic{x}/group_team/mlp/linear_0/w"] for x in ("", "/twin"))
    assert (first != twin).all()


@pytest.mark.parametrize(("agent", "changes"), [(matd3, {}), (mad4pg, AS_TD3 | {"atoms": 3})])
def test_the_policy_and_all_targets_move_once_for_two_steps_of_the_critics(agent, changes):
    learner = shared_learner(TRIO, agent, **changes)
    parts = "policy", "critic/group", "critic/twin"

    def weights():
        return {x: [learner.weights(f"{side}/{x}") for side in ("online", "target")] for x in parts}

    learner.update(learner.batch())  # The policy steps in the first, and its target follows next.
    for update in range(1, 5):
        before = weights()
        learner.update(learner.batch(update))
        for part, (online, target) in weights().items():
            old, old_target = before[part]
            assert (online != old).any() == (part != "policy" or update % 2 == 0)
            rate = 0.01 * (update % 2)
            np.testing.assert_allclose(target, old_target + rate * (old - old_target), atol=3e-7)


@pytest.mark.parametrize("order", [1, -1])
def test_distributional_twins_fit_the_whole_distribution_that_has_the_lower_mean(order):
    learner = shared_learner(TRIO, mad4pg, atoms=3, discount=0.5, **AS_TD3, **PLAIN)
    targets = [[0.5, 0.1, 0.4], [0.1, 0.7, 0.2]][::order]  # Means of -0.1 and 0.1, on -1, 0 and 1.
    online = np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]])
    for twin, target, fitted in zip(("", "/twin"), targets, online, strict=True):
        learner.constant(f"target/critic{twin}/group_team/head", np.log(target))
        learner.constant(f"online/critic{twin}/group_team/head", np.log(fitted))
    metrics = learner.findings(paid(learner, 0.5))[0]
    projected = [0, 0.5 + 0.05, 0.05 + 0.4]  # The atoms move to 0, 0.5 and 1.
    assert metrics["mean_target/team"] == pytest.approx(0.45, 1e-5)
    assert metrics["critic_loss/team"] == pytest.approx(-(np.log(online) @ projected).sum(), 1e-5)


def test_the_noise_of_next_actions_is_standard_normal_and_new_in_every_update():
    learner, draws = shared_learner(TRIO, matd3), []
    for update in range(20):
        learner.trainer._updates.assign(update)
        draws.append(learner.prepared(learner.batch()).next_noise["trio"])
    assert len(np.unique(draws)) == np.size(draws)
    assert [np.mean(draws), np.std(draws)] == pytest.approx([0, 1], abs=0.12)


def test_importance_weighs_both_critics_and_not_the_policy():
    learner = shared_learner(TRIO, matd3)
    batch = learner.batch()
    _, critics, policies = learner.findings(batch)
    _, *found = learner.findings(batch, importance=tf.fill([BATCH], 0.25))
    assert_all_close(found, [[0.25 * x for x in critics], policies])


def test_padding_and_absent_agents_change_nothing():
    assert_blanks_are_ignored(shared_learner(agent=matd3, critic="centralised", recurrent=True))


def test_two_replicas_make_the_update_of_one():
    assert_replicas_agree(agent=matd3, critic="centralised", mean_penalty=0.01)
