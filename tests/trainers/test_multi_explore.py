"""Whole updates of the Multi-Explore trainer."""

import numpy as np
import pytest
import tensorflow as tf
import tree

from covey.agents import multi_explore
from covey.environments.profile import profile
from covey.environments.registry import EnvironmentSource
from tests.trainers import multi_explore_in_numpy
from tests.trainers.maac_parts import SPEC, assert_as_in_numpy, learner_of, transitions

pytestmark = pytest.mark.xdist_group("maac")

WEIGHT = "critic/state_encoder/linear_0/w"


def checked_update(learner, changes=None):
    metrics, state = assert_as_in_numpy(multi_explore_in_numpy.update, learner, changes=changes)
    assert metrics["critic_gradient_norm"] > learner.config.critic_max_gradient_norm
    assert metrics["policy_gradient_norm/scouts"] > learner.config.policy_max_gradient_norm
    return state


def test_an_update_with_an_extrinsic_head_is_the_one_worked_out_in_numpy():
    checked_update(learner_of(multi_explore))


def test_shared_policies_learn_the_other_kinds_while_periodic_targets_stand_still():
    learner = learner_of(
        multi_explore,
        kinds=("covering", "independent", "burrowing"),
        extrinsic_head=False,
        shared_weights=True,
        critic_layers=(2,),
        target_update_period=2,
        target_update_rate=1.0,
    )
    assert np.array_equal(
        checked_update(learner)[f"target/{WEIGHT}"], learner.start[f"target/{WEIGHT}"]
    )


def test_without_curiosity_one_head_learns_and_periodic_targets_become_copies_when_due():
    learner = learner_of(
        multi_explore,
        kinds=(),
        extrinsic_head=False,
        target_update_period=2,
        target_update_rate=1.0,
    )
    state = checked_update(learner, {"updates": np.int64(1)})
    assert np.array_equal(state[f"target/{WEIGHT}"], state[f"online/{WEIGHT}"])


def resolved(**settings):
    facts = profile(EnvironmentSource("treasure_grid"), with_state=True)
    return multi_explore.Builder(multi_explore.Config(**settings)).resolve(facts, steps=1000)


def test_novelty_is_by_default_sought_nearby_and_never_further_than_rewards():
    assert (resolved().discount, resolved().intrinsic_discount) == (0.995, 0.95)
    assert resolved(discount=0.8).intrinsic_discount == 0.8
    assert resolved(intrinsic_discount=0.99).intrinsic_discount == 0.99


def test_the_automatic_target_rate_is_small_without_a_period_and_copies_with_one():
    def rate(**settings):
        return resolved(**settings).target_update_rate

    assert rate() == rate(target_update_period=1) == 0.05
    assert rate(target_update_period=2) == 1
    assert rate(target_update_period=2, target_update_rate=0.3) == 0.3


def test_a_value_depends_on_the_other_agents_actions_in_its_own_head_alone():
    learner = learner_of(multi_explore)
    networks = learner.restarted()._online
    view = tree.map_structure(lambda x: tf.constant(x[7:, :1]), transitions(learner).view)
    groups = SPEC.groups.items()
    actions = {name: np.zeros((9, 1, g.size, 3, g.action.size), np.float32) for name, g in groups}
    inputs = networks.critic_inputs(view, features={})
    before = networks.critic(inputs, actions)
    actions["scouts"][:, :, 1, 0, 2] = 1  # The second scout's action in the first head.
    for old, new in zip(before, networks.critic(inputs, actions), strict=True):
        changed = np.any(old["scouts"] != new["scouts"], axis=(0, 1, 4))
        assert np.argwhere(changed).tolist() == [[0, 0], [2, 0]]
