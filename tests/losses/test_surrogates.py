"""The objectives of VPG and PPO, and the weight of LICA's entropy."""

import numpy as np
import pytest
import tensorflow as tf

from covey.losses import adaptive_entropy, surrogates


def with_slopes(function, *arguments):
    arguments = [tf.constant(x, tf.float32) for x in arguments]
    with tf.GradientTape() as tape:
        tape.watch(arguments)
        value = function(*arguments)
    return [x.numpy() for x in (value, *tape.gradient(value, arguments))]


@pytest.mark.parametrize(
    ("ratio", "advantage", "value", "slope"),
    [
        (1.1, 2, 2.2, 2),
        (1.5, 2, 2.4, 0),
        (0.5, 2, 1.0, 2),
        (0.9, -2, -1.8, -2),
        (0.5, -2, -1.6, 0),
        (1.5, -2, -3.0, -2),
    ],
)
def test_the_clip_stops_only_a_ratio_that_has_gone_too_far_the_way_of_its_advantage(
    ratio, advantage, value, slope
):
    found = with_slopes(lambda x, y: surrogates.clipped(x, y, 0.2), ratio, advantage)
    assert found[:2] == pytest.approx([value, slope])


def test_the_clip_does_not_hide_a_nan():
    assert np.isnan(surrogates.clipped(tf.fill([2], np.nan), tf.constant([1.0, -1.0]), 0.2)).all()


def test_the_policy_gradient_passes_an_advantages_own_gradient_unweighted():
    assert with_slopes(surrogates.policy_gradient, -3, 2) == [-6, 2, 1]


@pytest.mark.parametrize("entropy", [0.05, 2.0])
def test_the_adaptive_entropy_term_has_the_slope_of_a_logarithm(entropy):
    found = with_slopes(lambda x: adaptive_entropy.entropy_weight(0.3, x) * x, entropy)
    assert found == pytest.approx([0.3, 0.3 / entropy])


def test_an_entropy_of_zero_has_a_finite_weight():
    assert 0.3 < adaptive_entropy.entropy_weight(0.3, tf.constant(0.0)) < 1e9
