import numpy as np
import pytest

from tests.environments import awkward
from tests.executors.acting import acting


def test_action_noise_has_the_stddev_that_was_set():
    with acting("recall", copies=2000, action_noise=0.1) as actor:
        clean = np.tanh(actor.clean_outputs())
        noise = actor.step() - clean
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.1), abs=0.005)


def test_before_the_first_update_it_plays_at_random():
    with acting("recall", copies=2000, updates=0, action_noise=0.0) as actor:
        assert actor.step().std() == pytest.approx(1 / np.sqrt(3), abs=0.02)


def test_noise_stays_inside_the_space():
    with acting(awkward.LopsidedBounds, copies=4, action_noise=50.0) as actor:
        assert np.abs([actor.step() for _ in range(awkward.LENGTH)]).max() == 1


def test_each_episode_draws_its_deviation_and_keeps_it():
    settings = {"action_noise": 0.1, "min_noise_share": 0.01}
    with acting(awkward.LopsidedBounds, copies=50, **settings) as actor:

        def size_of_noise():
            clean = np.tanh(actor.clean_outputs())
            return np.log10(np.abs(actor.step() - clean)).mean(axis=(1, 2))

        sizes = np.array([size_of_noise() for _ in range(8 * awkward.LENGTH)])
    # The mean of log10 |N(0, 1)| is -0.276. Each episode should add a uniform -3 to -1.
    episodes = sizes.reshape(8, awkward.LENGTH, -1).mean(axis=1) + 0.276
    assert episodes.mean() == pytest.approx(-2, abs=0.1)
    assert episodes.std(axis=0, ddof=1).mean() == pytest.approx(2 / np.sqrt(12), abs=0.08)
