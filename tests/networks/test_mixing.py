"""LICA's critics."""

import numpy as np
import pytest
import tensorflow as tf

from covey.networks.critics.base import CriticInputs
from covey.networks.critics.mixing import JoinedCritic, MixingCritic
from covey.specs import ArraySpec, DiscreteAction, GroupSpec, TeamSpec
from covey.trainers.variables import by_name
from tests.trainers.refer_in_numpy import under
from tests.trainers.rollout_networks_in_numpy import mixed_value
from tests.trainers.rollout_parts import randomise

SPEC = TeamSpec({"solo": GroupSpec(("a",), ArraySpec((1,)), DiscreteAction((), (6,), (0,)))})
STATE, ACTION = (np.random.default_rng(n).normal(size=(2, 3, 1, n)).astype("f") for n in (4, 6))


def values_of(critic, state=STATE, action=ACTION):
    inputs = CriticInputs(features={}, present={}, state=tf.constant(state))
    return critic(inputs, {"solo": tf.constant(action)}).numpy()


@pytest.mark.parametrize("hidden", [0, 3])
def test_q_mixes_the_actions_by_weights_of_either_sign_that_the_state_generates(hidden):
    critic = MixingCritic(SPEC, width=5, hidden=hidden, factory=None)
    values_of(critic)
    randomise(critic.variables)
    weights = under("x/critic/", by_name("x", critic.variables))
    assert weights["first_weights/w"].shape == (1, hidden or 5, 6 * 5)
    assert weights["second_weights/w"].shape == (1, hidden or 5, 5)
    np.testing.assert_allclose(values_of(critic), mixed_value(weights, STATE, ACTION), 1e-4, 1e-5)


def test_a_new_critic_tells_actions_apart_in_a_state_of_zeros():
    tf.random.set_seed(0)
    values = values_of(MixingCritic(SPEC, width=16, hidden=16, factory=None), state=0 * STATE)
    assert len(np.unique(values)) == values.size


def test_the_joined_critic_reads_both_the_state_and_the_action():
    tf.random.set_seed(0)
    critic = JoinedCritic(SPEC, 16, factory=None)
    values = values_of(critic)
    assert values.shape == (2, 3)
    assert (values != values_of(critic, state=-STATE)).all()
    assert (values != values_of(critic, action=-ACTION)).all()
