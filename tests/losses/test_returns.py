"""n-step returns over sequences."""

import numpy as np
import pytest
import tensorflow as tf

from covey.losses.returns import n_step


def returns(rewards, discounts, real_steps, n):
    def row(values):
        return tf.constant(values, tf.float32)[None, :, None]

    valid = tf.range(len(rewards))[None] < real_steps
    found = n_step(row(rewards), row(discounts), valid, 0.5, n)
    return [np.ravel(values)[:real_steps].tolist() for values in found]


def test_it_sums_n_discounted_rewards_and_discounts_the_bootstrap_n_times():
    reward, discount, last_step = returns([1, 2, 4, 16], [1, 1, 1, 1], real_steps=4, n=3)
    assert reward == [3, 8, 12, 16]
    assert discount == [0.125, 0.125, 0.25, 0.5]
    assert last_step == [2, 3, 3, 3]


def test_a_termination_inside_the_window_ends_it():
    reward, discount, _ = returns([1, 2, 4, 16], [1, 0, 1, 1], real_steps=4, n=3)
    assert reward == [2, 2, 12, 16]
    assert discount == [0, 0, 0.25, 0.5]


@pytest.mark.parametrize("junk", [0, 99, np.nan])
def test_the_horizon_shrinks_before_padding(junk):
    found = returns([1, 2, junk, junk], [1, 1, junk, junk], real_steps=2, n=3)
    assert found == [[2, 2], [0.25, 0.5], [1, 1]]
