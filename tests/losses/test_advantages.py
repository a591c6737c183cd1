"""λ-returns, and the centring and shifting of advantages."""

import numpy as np
import pytest
import tensorflow as tf

from covey.losses import advantages


def returns_of(discount, goes_on, mix):
    """For the rewards 1, 2 and 4, and the next values 10, 20 and 40."""
    rows = (tf.constant([x], tf.float32) for x in ([1, 2, 4], discount, [10, 20, 40]))
    return advantages.lambda_returns(*rows, tf.constant([goes_on]), mix)[0].numpy().tolist()


def test_the_end_of_a_rollout_bootstraps_from_the_value_of_its_last_view():
    assert returns_of([0.5, 0.5, 0.5], [True, True, False], mix=1.0) == [8, 14, 24]


def test_a_termination_takes_neither_a_value_nor_the_next_episodes_rewards():
    assert returns_of([0.5, 0, 0.5], [True, False, False], mix=1.0) == [2, 2, 24]


def test_a_time_limit_takes_the_value_of_its_own_last_view_and_not_the_next_episodes_rewards():
    assert returns_of([0.5, 0.5, 0.5], [True, False, False], mix=1.0) == [7, 12, 24]


def test_a_mix_of_zero_gives_one_step_targets():
    assert returns_of([0.5, 0.5, 0.5], [True, True, False], mix=0.0) == [6, 12, 24]


@pytest.mark.parametrize("seed", range(5))
def test_a_return_less_the_value_is_the_discounted_sum_of_td_errors(seed):
    rng, shape = np.random.default_rng(seed), (3, 7, 2)
    reward, value, cut_off = rng.normal(size=(3, *shape)).astype(np.float32)
    goes_on, mix = rng.random(shape) < 0.7, rng.random()
    goes_on[:, -1] = False
    discount = np.float32(0.9) * (goes_on | (rng.random(shape) < 0.5))
    next_value = np.where(goes_on, np.roll(value, -1, axis=1), cut_off)
    expected = reward + discount * next_value - value
    for t in reversed(range(shape[1] - 1)):
        expected[:, t] += mix * (discount * goes_on)[:, t] * expected[:, t + 1]
    steps = map(tf.constant, (reward, discount, next_value, goes_on))
    np.testing.assert_allclose(advantages.lambda_returns(*steps, mix) - value, expected, atol=1e-5)


def by_agent(function, *agents):
    """Takes each agent's advantages, with None at a step that is not real."""
    values = np.array(agents, np.float32).T[None]
    mask = ~np.isnan(values)
    return function(tf.constant(np.where(mask, values, -99)), tf.constant(mask))[0].numpy().T


def test_centring_divides_each_agents_real_steps_by_their_deviation_and_not_their_variance():
    found = by_agent(advantages.centred, [0, 10, None], [None, 5, 4], [None, None, None])
    np.testing.assert_allclose(found, [[-1, 1, 0], [0, 1, -1], [0, 0, 0]], atol=1e-6)


def test_centring_a_single_step_gives_zero():
    assert by_agent(advantages.centred, [3, None]).tolist() == [[0, 0]]


def test_the_shift_takes_each_agents_least_real_advantage():
    found = by_agent(advantages.shifted, [3, 10, None], [None, -5, 4], [None, None, None])
    assert found.tolist() == [[0, 7, 0], [0, 0, 9], [0, 0, 0]]
