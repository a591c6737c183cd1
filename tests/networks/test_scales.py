"""The running statistics of observations and of values."""

import numpy as np
import pytest
import tensorflow as tf

from covey.networks.critics.value_scale import ValueScale
from covey.networks.normalisers import Normaliser, RunningMoments
from covey.specs import ArraySpec


def test_moments_are_those_of_all_the_counted_values():
    batches = np.random.default_rng(0).normal([1e4, 0], [5, 1e-3], (3, 50, 2)).astype(np.float32)
    batches *= np.float32([1, 2, 3])[:, None, None]
    batches[:, 40:] = np.nan
    moments = RunningMoments((2,), "moments")
    for batch in batches:
        moments.update(tf.constant(batch), tf.range(50) < 40)
        moments.update(tf.constant(batch), tf.zeros(50, tf.bool))
    counted = batches[:, :40].reshape(-1, 2).astype(float)
    np.testing.assert_allclose(moments.mean.numpy(), counted.mean(0), rtol=1e-4)
    np.testing.assert_allclose(moments.variance.numpy(), counted.var(0), rtol=1e-4)


def test_an_outlier_is_clipped_and_a_nan_is_not_hidden_by_xla():
    standardise = tf.function(RunningMoments((3,), "moments"), jit_compile=True, autograph=False)
    np.testing.assert_allclose(standardise(tf.constant([-1e9, 2, np.nan])), [-10, 2, np.nan])


def test_images_are_scaled_and_categories_made_one_hot():
    specs = ArraySpec((1, 2), "uint8"), ArraySpec((2,), "int32", categories=(2, 3), start=(0, -1))
    arrays = tf.constant([[[51, 255]]], tf.uint8), tf.constant([[1, -1]])
    image, categories = Normaliser(specs, standardise=True)(arrays, tf.constant([True]))
    np.testing.assert_allclose(image, [[[0.2, 1]]])
    assert categories.numpy().tolist() == [[0, 1, 1, 0, 0]]


def test_a_bellman_step_converts_between_two_scales():
    online, target = ValueScale((-10.0, 0.0)), ValueScale((2.0, 6.0))
    reward, discount = online.bellman_step(tf.constant(-3.0), tf.constant(0.5), target)
    # z = 0.5 is worth 5 to the target.
    assert float(online(reward + discount * 0.5)) == pytest.approx(-3 + 0.5 * 5)


def test_the_range_starts_around_the_steady_value_and_settles_around_the_targets():
    scale = ValueScale(None)
    reward, counted = tf.constant([-1.0, -3.0, 99.0] * 10), tf.constant([True, True, False] * 10)
    scale.cover(reward, tf.fill([30], 0.9), counted, restart=tf.constant(True))
    assert (float(scale(-1.0)), float(scale(1.0))) == pytest.approx((-21, -19))

    @tf.function(jit_compile=True)
    def settle():
        for _ in tf.range(6000):
            scale.follow(*tf.unstack([-10.0, -3.0, -2.0]))

    settle()
    assert (float(scale(-1.0)), float(scale(1.0))) == pytest.approx(
        (-3 - 8.75, -3 + 8.75), abs=0.01
    )


def test_a_huge_reward_widens_the_range_at_once_and_leaves_its_middle():
    scale, counted = ValueScale(None), tf.constant([True, True])
    scale.cover(tf.constant([1.0, 3.0]), tf.fill([2], 0.5), counted, restart=tf.constant(True))
    scale.cover(tf.constant([1.0, 1002.0]), tf.fill([2], 0.5), counted, restart=tf.constant(False))
    assert scale(tf.constant([-1.0, 0.0, 1.0])).numpy().tolist() == [-996, 4, 1004]
