"""The counterfactual baseline, alone and in whole updates."""

import numpy as np
import pytest
import tensorflow as tf
import tree

from covey.networks.critics.base import CriticInputs
from covey.trainers.policy_gradient.critic import counterfactual_baseline, value
from tests.trainers.rollout_networks_in_numpy import one_hot
from tests.trainers.rollout_parts import Learner, learner_of
from tests.trainers.rollout_updates_in_numpy import checked_update

pytestmark = pytest.mark.xdist_group("rollouts")
SEED = np.int64([3, 4])
TEAM = "arms", "scouts", "tower"


@pytest.mark.parametrize(
    "settings",
    [
        {"gae_lambda": 1.0},
        {"advantage": "critic"},
        pytest.param({"gae_lambda": 0.6, "shared_weights": False}, marks=pytest.mark.full),
    ],
    ids=["return", "critic", "unshared"],
)
def test_an_update_is_the_one_worked_out_in_numpy(settings):
    learner = Learner("arms", "scouts", critic="counterfactual", **settings)
    checked_update(learner, groups=["scouts"])


def test_the_entropy_bonus_reaches_a_counterfactual_advantage():
    bonus = {"entropy_mode": "max", "entropy_weight": 0.5, "entropy_stop_gradient": True}
    settings = {"critic": "counterfactual", "gae_lambda": 1.0, "centre_advantages": False}
    checked_update(Learner("scouts", **settings, **bonus))


def scene(group):
    """Returns a group's critic, and its arguments for one step with everybody present."""
    learner = learner_of(*TEAM, critic="counterfactual")
    learner.trainer.restore(learner.start)
    rng, groups = np.random.default_rng(0), learner.spec.groups.items()
    features = {x: rng.normal(size=(1, 1, g.size, *g.observation.shape)) for x, g in groups}
    action = {x: rng.random((1, 1, g.size, g.action.size)) for x, g in groups}
    features, action = tree.map_structure(np.float32, (features, action))
    inputs = CriticInputs(features, learner.spec.per_agent(1, 1, fill=True))
    return learner.trainer._networks.critics[group], (inputs, action)


def baseline(critic, arguments, outputs):
    agents = arguments[0].present[critic._group].shape[2]
    outputs = tf.constant(np.tile(np.float32(outputs), (1, 1, agents, 1)))
    legal = tf.ones_like(outputs, bool)
    policy = learner_of(*TEAM, critic="counterfactual").trainer.policy.groups[critic._group]
    arguments = tree.map_structure(tf.constant, arguments)
    found = counterfactual_baseline(critic, arguments, policy, outputs, legal, 1000, SEED)
    return found.numpy()[0, 0]


def first_agents_values(critic, arguments, actions):
    """Returns its Q for each of `[k, size]` actions."""
    inputs, action = tree.map_structure(lambda x: np.repeat(x, len(actions), axis=0), arguments)
    action[critic._group][:, 0, 0] = actions
    return value(critic, tree.map_structure(tf.constant, (inputs, action))).numpy()[:, 0, 0]


def assert_near_the_mean(found, values, weights):
    """Allows four standard errors of 1000 samples."""
    mean = weights @ values
    assert 0 < abs(found - mean) < 4 * np.sqrt(weights @ (values - mean) ** 2 / 1000)


def test_a_continuous_baseline_is_the_mean_of_q_over_squashed_samples():
    critic, arguments = scene("arms")
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    noise = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    values = first_agents_values(critic, arguments, np.tanh([1.0, -0.5] + noise * [0.5, 2.0]))
    found = baseline(critic, arguments, [1.0, -0.5, np.log(0.5), np.log(2.0)])[0]
    assert_near_the_mean(found, values, np.outer(weights, weights).ravel() / (2 * np.pi))


def test_a_baseline_of_several_choices_is_the_mean_of_q_over_their_combinations():
    critic, arguments = scene("tower")
    values = first_agents_values(critic, arguments, one_hot(np.array([*np.ndindex(2, 3)]), (2, 3)))
    found = baseline(critic, arguments, np.log([0.1, 0.9, 0.7, 0.1, 0.2]))[0]
    assert_near_the_mean(found, values, np.outer([0.1, 0.9], [0.7, 0.1, 0.2]).ravel())


@pytest.mark.parametrize(("group", "outputs"), [("scouts", [0, 1, 2]), ("arms", [0, 1, -1, 0])])
def test_an_agents_action_moves_the_others_baselines_and_not_its_own(group, outputs):
    critic, (inputs, action) = scene(group)
    before = baseline(critic, (inputs, action), outputs)
    action[group][0, 0, 0] *= -3
    own, *others = np.abs(baseline(critic, (inputs, action), outputs) - before)
    assert own < 1e-5 and min(others) > 1e-3
