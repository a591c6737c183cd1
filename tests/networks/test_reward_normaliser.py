"""Standardised rewards must rank every way of playing as the raw ones do."""

import numpy as np
import pytest
import tensorflow as tf

from covey.networks.reward_normaliser import RewardNormaliser, lost_weight
from covey.specs import ArraySpec, BoxAction, GroupSpec, TeamSpec

SPEC = TeamSpec({"a": GroupSpec(("a",), ArraySpec((1,)), BoxAction((1,), (0.0,), (1.0,)))})
REWARDS = np.float32([-1, -3, -2])[None, :, None]


def views(time_left):
    blank = SPEC.blank_view(1)
    return blank if time_left is None else blank._replace(time_left=np.float32([time_left]))


@pytest.mark.parametrize(
    ("gamma", "now", "later", "values"),
    [
        (0.9, None, None, [-1 - 0.9 * 3 - 0.81 * 2, -3 - 0.9 * 2, -2]),
        (1.0, [1, 0.75, 0.5], [0.75, 0.5, 0.25], [-6, -5, -2]),  # It ends a step before the limit.
    ],
)
def test_an_agent_is_not_paid_for_ending_its_episode(gamma, now, later, values):
    normaliser = RewardNormaliser("rewards")
    discounts = tf.constant([gamma, gamma, 0.0])[None, :, None]
    lost = lost_weight(discounts, views(now), views(later))
    normaliser.update(REWARDS, lost, tf.fill([1, 3, 1], True))
    first, second, last = normaliser(REWARDS, lost).numpy().ravel()
    sums = np.float32([first + gamma * second + gamma**2 * last, second + gamma * last, last])
    raw = normaliser.raw_value(sums[None, :, None], views(now))
    assert raw.numpy().ravel() == pytest.approx(values)


def test_with_a_horizon_whole_episodes_get_the_usual_standard_scores():
    normaliser, discounts = RewardNormaliser("rewards"), tf.constant([[[1.0], [1], [0]]])
    lost = lost_weight(discounts, views([1, 2 / 3, 1 / 3]), views([2 / 3, 1 / 3, 0]))
    normaliser.update(REWARDS, lost, tf.fill([1, 3, 1], True))
    expected = np.array([1, -1, 0]) / np.sqrt(2 / 3)
    assert normaliser(REWARDS, lost).numpy().ravel() == pytest.approx(expected, abs=1e-3)
