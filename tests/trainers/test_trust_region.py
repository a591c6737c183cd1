"""TRPO's step, on quadratic problems and in whole updates."""

import numpy as np
import pytest
import tensorflow as tf

from covey.agents import hatrpo, trpo
from covey.networks.layers import AgentLinear
from covey.trainers.per_agent_parameters import PerAgentParameters
from covey.trainers.policy_gradient.trpo import trust_region_step
from tests.trainers.rollout_networks_in_numpy import slopes
from tests.trainers.rollout_parts import Learner
from tests.trainers.rollout_updates_in_numpy import checked_update

FISHERS = np.float32([[[2, 1, 0], [1, 3, 1], [0, 1, 1]], [[9, 0, 2], [0, 1, 0], [2, 0, 4]]])
GRADIENTS = np.float32([[1, -2, 0.5], [30, 10, -20]])


def step(bound_factors=(1.1, 1.1), bends=(0, 0), gradients=GRADIENTS, damping=0.0, **settings):
    """Returns two agents' moves, their gradients' norms, and the parts that they took of a step.

    A loss is g·x + bend · KL, and what is bounded is the KL times a factor.
    """
    layer = AgentLinear(1, 2, "layer")
    layer(tf.zeros([1, 1, 2, 2]))
    layer.w.assign(tf.fill([2, 2, 1], 0.25))

    def weights():
        return tf.concat([layer.w[..., 0], layer.b], axis=1)

    def measure():
        move = weights() - start
        kl = tf.reduce_sum(move[:, :, None] * FISHERS * move[:, None], [1, 2]) / 2
        return tf.reduce_sum(gradients * move, 1) + kl * bends, kl, kl * bound_factors

    start = weights()
    settings |= {"conjugate_gradient_steps": 4, "backtrack_ratio": 0.8, "backtracks": 4}
    config = trpo.Config(max_kl=0.01, damping=damping, **settings)
    norms, taken = trust_region_step(PerAgentParameters([layer], 2), measure, config)
    return (weights() - start).numpy(), norms.numpy(), taken.numpy()


def full_steps(damping=0.0):
    natural = np.linalg.solve(FISHERS + damping * np.eye(3), GRADIENTS[..., None])[..., 0]
    return -natural * np.sqrt(2 * 0.01 / (natural * GRADIENTS).sum(axis=1, keepdims=True))


@pytest.mark.parametrize("damping", [0.0, 0.5])
def test_each_agent_takes_its_own_natural_gradient_to_the_edge_of_its_region(damping):
    moves, norms, taken = step(bound_factors=(0.99, 0.99), damping=damping)
    np.testing.assert_allclose(moves, full_steps(damping), atol=1e-5)
    np.testing.assert_allclose(norms, np.linalg.norm(GRADIENTS, axis=1), 1e-6)
    assert taken.tolist() == [1, 1]


def test_each_agent_takes_the_first_step_that_is_within_its_bound():
    moves, _, taken = step(bound_factors=(1.1, 3.0))
    np.testing.assert_allclose(taken, [0.8, 0.8**3], 1e-6)
    np.testing.assert_allclose(moves, taken[:, None] * full_steps(), atol=1e-5)


@pytest.mark.parametrize(
    ("ratio", "parts"), [(0.0, [1, 1]), (hatrpo.Config().accept_ratio, [0.64, 1]), (0.7, [0, 0.64])]
)
def test_a_step_must_realise_its_share_of_the_gain_that_its_slope_predicts(ratio, parts):
    # A part p of the full step realises 1 - 0.7 p of its gain for one agent, and 1 - 0.4 p.
    predicted = -(GRADIENTS * full_steps()).sum(axis=1)
    bends = np.float32([0.7, 0.4] * predicted / 0.01)
    moves, _, taken = step((0.99, 0.99), bends, accept_ratio=ratio)
    np.testing.assert_allclose(taken, parts, 1e-6)
    np.testing.assert_allclose(moves, np.array(parts)[:, None] * full_steps(), atol=1e-5)


@pytest.mark.parametrize(
    "hindrance",
    [{"bound_factors": (4.0, 1.1)}, {"bends": (1e4, 0)}, {"gradients": GRADIENTS * [[0], [1]]}],
    ids=["bound", "loss", "no gradient"],
)
def test_an_agent_that_accepts_no_step_gets_its_weights_back_while_the_other_moves(hindrance):
    moves, _, taken = step(**hindrance)
    assert taken[0] == 0 and not moves[0].any()
    np.testing.assert_allclose(moves[1], 0.8 * full_steps()[1], atol=1e-5)


@pytest.mark.parametrize(
    ("group", "settings"),
    [
        ("scouts", {}),
        ("arms", {"shared_weights": False}),
        pytest.param("scouts", {"recurrent": True}, marks=pytest.mark.full),
        pytest.param("scouts", {"auxiliary": "head"}, marks=pytest.mark.full),
    ],
)
def test_an_update_lowers_the_loss_with_every_agent_within_the_bound(group, settings):
    learner = Learner(group, policy_update="trpo", **settings)
    metrics, _, _ = checked_update(learner)
    kls = [metrics[f"kl/{group}/{agent}"] for agent in learner.spec.groups[group].agents]
    assert metrics[f"policy_loss_drop/{group}"] > 0
    assert 0.004 < (max if learner.config.shared_weights else min)(kls) <= max(kls) <= 0.01


def test_a_policy_moves_along_its_exact_natural_gradient():
    learner = Learner("scouts", policy_update="trpo", conjugate_gradient_steps=12, damping=0.05)
    metrics, state, iteration = checked_update(learner)
    group, start = iteration.group, iteration.start
    names = [name for name in start if name.startswith("policy/")]

    def flat(arrays):
        return np.concatenate([arrays[name].ravel() for name in names])

    # F is the mean over steps of the sum over options of π ∇log π ∇log πᵀ.
    jacobians = slopes(lambda x: group.policy(x).outputs[group.real].ravel(), start, names)
    scores = np.concatenate([x.reshape(-1, x.shape[-1]) for x in jacobians.values()])
    probabilities = np.exp(iteration.old.outputs[group.real]).ravel()
    fisher = scores * probabilities @ scores.T / group.real.sum() + 0.05 * np.eye(len(scores))
    gradient = flat(slopes(iteration.policy_loss, start, names))
    natural = np.linalg.solve(fisher, gradient)
    full = -natural * np.sqrt(2 * 0.01 / (natural @ fisher @ natural))
    moved = flat({name: state[f"online/{name}"] - start[name] for name in names})
    assert metrics["step_fraction/scouts"] > 0.5
    np.testing.assert_allclose(moved, metrics["step_fraction/scouts"] * full, atol=1e-3)
    assert metrics["policy_gradient_norm/scouts"] == pytest.approx(np.linalg.norm(gradient), 1e-4)
