"""Whole updates of MAAC with an attention medium, and what its policies can see."""

import numpy as np
import pytest
import tensorflow as tf
import tree

from covey.agents import maac_medium
from covey.specs import ArraySpec, TeamSpec
from tests.trainers import maac_in_numpy
from tests.trainers.maac_parts import SPEC, assert_as_in_numpy, builder_of, learner_of, transitions

pytestmark = pytest.mark.xdist_group("maac")

ENCODER_ONLY = {"medium": "encoder", "shared_weights": False, "fault_filter": False}


def test_an_update_with_attention_and_filters_is_the_one_worked_out_in_numpy():
    learner = learner_of(maac_medium)
    metrics, _ = assert_as_in_numpy(maac_in_numpy.update, learner)
    assert metrics["medium_gradient_norm"] > learner.config.policy_max_gradient_norm
    assert 0.1 < metrics["rejected/scouts"] < 0.9


def test_an_update_with_only_encoders_is_the_one_worked_out_in_numpy():
    assert_as_in_numpy(maac_in_numpy.update, learner_of(maac_medium, **ENCODER_ONLY))


def change_in_logits(learner, rubbish, tower_present):
    """Returns how far the scouts' logits move when the tower observes `rubbish`."""
    policy, logits = learner.restarted().policy, []
    view = tree.map_structure(lambda x: x[7:12, :1], transitions(learner).view)
    view.present["tower"][:] = tower_present
    for observation in (1.0, rubbish):
        view.observation["tower"][:] = observation
        seen = tree.map_structure(tf.constant, view)
        logits.append(policy.unroll(policy.features(seen), seen, {})[0]["scouts"].numpy())
    return np.abs(logits[0] - logits[1]).max()


def test_a_policy_sees_the_others_through_attention_while_they_are_present():
    learner = learner_of(maac_medium)
    assert change_in_logits(learner, -4.0, tower_present=True) > 0.01
    assert change_in_logits(learner, np.nan, tower_present=False) == 0


def test_without_attention_a_policy_ignores_the_others():
    assert change_in_logits(learner_of(maac_medium, **ENCODER_ONLY), -4.0, tower_present=True) == 0


def test_faulty_observations_do_not_widen_the_statistics():
    policy, rng = (
        builder_of(maac_medium, fault_filter=False).make_policy(SPEC),
        np.random.default_rng(0),
    )
    view = SPEC.blank_view(200, 1)
    seen, view.present["scouts"][:] = view.observation["scouts"], True
    seen[:] = rng.normal(0, 0.5, seen.shape)
    seen[:40] = rng.choice([-9, 9], seen[:40].shape)
    policy.update_statistics(tree.map_structure(tf.constant, view))
    scaled = policy.features(tree.map_structure(tf.constant, view))["scouts"][40:]
    assert np.std(scaled, axis=(0, 1, 2)) == pytest.approx([1, 1], abs=1e-3)


def test_a_clean_critic_reads_each_agents_part_of_the_state_and_none_of_the_faults():
    spec = TeamSpec({"scouts": SPEC.groups["scouts"]}, state=ArraySpec((6,)))
    builder = builder_of(maac_medium, clean_critic=True, standardise_observations=False)
    networks, view = builder.make_networks(spec), spec.blank_view(2, 1)
    view.state[:] = np.arange(12).reshape(2, 1, 6) / 10
    view.present["scouts"][:], view.observation["scouts"][:] = True, np.nan
    view = tree.map_structure(tf.constant, view)
    read = networks.critic_inputs(view, networks.policy.features(view)).features["scouts"]
    np.testing.assert_allclose(read[1, 0, :, :2], [[0.6, 0.7], [0.8, 0.9], [1, 1.1]])
