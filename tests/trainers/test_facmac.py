"""FACMAC's mixed value, and the policy gradient that passes through it."""

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf

from covey.agents import facmac
from covey.experiments import tensorflow_setup
from covey.specs import ArraySpec, BoxAction, GroupSpec, TeamSpec
from tests.trainers.dpg_parts import (
    BATCH,
    GAMMA,
    TRIO,
    Learner,
    assert_all_close,
    assert_blanks_are_ignored,
    assert_replicas_agree,
    shared_learner,
)
from tests.trainers.sac_in_numpy import linear, mlp, slope, with_identity

PLAIN = {"v_min": -1.0, "v_max": 1.0, "output_penalty": 0.0}  # Critics give values as they are.
SMALL = {"mixing_width": 4, "hypernetwork_width": 0, "critic_layer_norm": False}
MIXINGS = "monotonic", "sum", "unconstrained"


@pytest.fixture(scope="module", autouse=True)
def _devices_for_replicas():
    tensorflow_setup.configure(threads=1, replicas=2)


class Parabola(snt.Module):
    def __call__(self, inputs):
        return -((inputs[:, 1:2] - 1) ** 2)  # The action follows an observation of one number.


class Weighted(snt.Module):
    def __call__(self, utilities, state):
        return tf.reduce_sum(utilities * [2.0, 3.0], axis=1)


@pytest.mark.parametrize("groups", [["ab"], ["a", "b"]])
def test_each_action_has_the_gradient_of_its_utility_times_its_weight_in_the_mix(groups):
    number = BoxAction((1,), (-1.0,), (1.0,))
    spec = TeamSpec(
        {x: GroupSpec(tuple(x), ArraySpec((1,)), number) for x in groups}, ArraySpec((2,))
    )
    learner = Learner(
        spec,
        lambda role, group: Parabola() if role == "critic" else None,
        facmac,
        {"mixer": Weighted},
        shared_weights=False,
        **PLAIN,
    )
    for name in groups:
        learner.constant(f"online/policy/group_{name}/head", 0.0)
        head = f"online/critic/group_{name}/head"
        learner.assign({f"{head}/w": 1, f"{head}/b": 0})
    gradients = learner.findings(learner.batch())[2]
    found = np.concatenate([learner.policy_gradient(gradients, x) for x in groups])
    assert -found.ravel() == pytest.approx([4, 6], 1e-5)


def team_value(state, side, mixing, view, time, action=None):
    """Returns `[batch]`, for the policy's action unless one is given."""
    observation, present = view.observation["trio"][:, time], view.present["trio"][:, time]
    if action is None:
        action = np.tanh(
            mlp(state, f"{side}/policy/group_trio", "torso", with_identity(observation))
        )
    inputs = with_identity(np.concatenate([observation, action, present[..., None]], -1))
    utilities = mlp(state, f"{side}/critic/group_trio", "mlp", inputs)[..., 0] * present
    if mixing == "sum":
        return utilities.sum(1)

    def made(name, inputs=None):
        given = np.c_[view.state[:, time], np.ones(BATCH)] if inputs is None else inputs
        return linear(state, f"{side}/critic/critic/{name}", given)

    weights = np.abs(made("first_weights")).reshape(BATCH, 3, -1)
    hidden = np.einsum("ba,baw->bw", utilities, weights) + made("first_bias")
    hidden = np.where(hidden > 0, hidden, np.expm1(hidden))
    bias = made("second_bias", np.maximum(made("second_bias_hidden/linear_0"), 0))
    return (hidden * np.abs(made("second_weights"))).sum(1) + bias[:, 0]


@pytest.mark.parametrize("mixing", ["monotonic", "sum"])
@pytest.mark.parametrize("seed", range(2))
def test_the_loss_and_the_policy_gradient_are_those_worked_out_in_numpy(mixing, seed):
    learner = shared_learner(TRIO, facmac, mixing=mixing, **SMALL, **PLAIN)
    batch, state = learner.batch(seed), learner.start
    view = batch.view
    view.present["trio"][2, 1, 0] = False  # It dies, and the team goes on.
    later = team_value(state, "target", mixing, view, 1)
    target = batch.reward["trio"][:, 0].mean(1) + GAMMA * batch.team_discount[:, 0] * later
    error = target - team_value(state, "online", mixing, view, 0, batch.action["trio"][:, 0])
    expected = slope(
        lambda x: -team_value(x, "online", mixing, view, 0).mean(),
        state,
        "online/policy/group_trio/head/b",
    )
    metrics, _, gradients = learner.findings(batch)
    assert metrics["critic_loss/team"] == pytest.approx(np.mean(error**2) / 2, 1e-4)
    assert_all_close(learner.policy_gradient(gradients, "trio"), expected)


@pytest.mark.parametrize("mixing", MIXINGS)
def test_shuffling_the_replayed_actions_changes_the_critics_gradient_and_not_the_policies(mixing):
    learner = shared_learner(agent=facmac, mixing=mixing, **SMALL, **PLAIN)
    batch = learner.batch()
    _, critic, policies = learner.findings(batch)
    shuffled = {name: np.roll(x, 1, axis=0) for name, x in batch.action.items()}
    _, other_critic, other_policies = learner.findings(batch._replace(action=shuffled))
    assert all(x.any() for x in (*policies["pair"], *policies["solo"]))
    assert_all_close(other_policies, policies, 1e-6)
    assert not np.allclose(other_critic[1], critic[1], rtol=0.01)


def test_the_mixer_learns_and_its_target_follows():
    learner = shared_learner(agent=facmac, mixing="monotonic", **SMALL, **PLAIN)
    start = learner.weights("online/critic/critic")
    learner.update(learner.batch(0))
    stepped = learner.weights("online/critic/critic")
    learner.update(learner.batch(1))
    assert np.median(np.abs(stepped - start)) == pytest.approx(0.004, 0.01)  # Adam's first step.
    found = learner.weights("target/critic/critic")
    np.testing.assert_allclose(found, start + 0.01 * (stepped - start), atol=3e-7)


def test_padding_and_absent_agents_change_nothing():
    assert_blanks_are_ignored(shared_learner(agent=facmac, recurrent=True, **SMALL))


@pytest.mark.parametrize(
    "changes",
    [{}, pytest.param({"recurrent": True, "twin_critics": True}, marks=pytest.mark.full)],
)
def test_two_replicas_make_the_update_of_one(changes):
    assert_replicas_agree(agent=facmac, **SMALL, **changes)
