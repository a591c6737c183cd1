import math

import numpy as np
import pytest
import tensorflow as tf

from covey.losses.masks import mean_weights, weighted_sum, zero_where_not

MASK = [[True, False], [True, True], [False, True]]
VALUES = [[1.0, 1000.0], [2.0, 3.0], [-1000.0, 10.0]]


def test_a_masked_mean_counts_only_what_is_real():
    values = tf.Variable(VALUES)
    with tf.GradientTape() as tape:
        mean = weighted_sum(tf.identity(values), mean_weights(tf.constant(MASK)))
    assert mean.numpy() == 4
    assert tape.gradient(mean, values).numpy().tolist() == [[0.25, 0], [0.25, 0.25], [0, 0.25]]


def test_a_batch_of_padding_has_a_mean_of_zero():
    assert weighted_sum(tf.constant(VALUES), mean_weights(tf.zeros((3, 2), bool))).numpy() == 0


def test_uneven_parts_of_a_batch_add_up_to_its_mean():
    values, weights = tf.constant(VALUES), mean_weights(tf.constant(MASK))
    parts = [weighted_sum(values[part], weights[part]).numpy() for part in (slice(1), slice(1, 3))]
    assert parts == [0.25, 3.75]


def test_shapes_that_would_broadcast_are_refused():
    with pytest.raises(ValueError, match="incompatible"):
        weighted_sum(tf.ones((3, 1)), tf.ones(3))


def test_zeroing_follows_the_leading_axes_and_keeps_dtypes():
    nest = {
        "square": tf.constant([[1.0, 2.0], [math.nan, math.inf]]),
        "more": (tf.constant([3, 4]), tf.constant([[[True]], [[True]]])),
    }
    zeroed = zero_where_not(tf.constant([True, False]), nest)
    np.testing.assert_array_equal(zeroed["square"], np.float32([[1, 2], [0, 0]]), strict=True)
    np.testing.assert_array_equal(zeroed["more"][0], np.int32([3, 0]), strict=True)
    np.testing.assert_array_equal(zeroed["more"][1], np.array([[[True]], [[False]]]), strict=True)


def test_a_masked_nan_reaches_no_gradient():
    weight = tf.Variable(2.0)
    with tf.GradientTape() as tape:
        inputs = zero_where_not(tf.constant([True, False]), tf.constant([3.0, math.nan]))
        loss = tf.reduce_sum(weight * inputs)
    assert tape.gradient(loss, weight).numpy() == 3
