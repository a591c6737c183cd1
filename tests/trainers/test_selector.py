"""How the selector learns which head to play."""

import numpy as np
import pytest

from covey.agents import multi_explore
from covey.trainers.multi_explore.selector import HeadSelector
from tests.trainers.maac_parts import builder_of
from tests.trainers.refer_in_numpy import slope


def selector_of(episodes=(), **changes):
    config = builder_of(multi_explore, **changes).config
    selector = HeadSelector(config, np.random.default_rng(0))
    for head, discounted_return in episodes:
        selector.add_episode(head, discounted_return)
    return selector


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def sgd_step(logits, head, mean_return, means):
    probabilities = softmax(logits)
    fixed = mean_return - probabilities @ means - np.log(probabilities[head]) / 5
    gradient = slope(lambda: -np.log(softmax(logits)[head]) * fixed, logits)
    return logits - 0.04 * (gradient + 0.05 * logits)


def test_three_turns_are_the_ones_worked_out_by_finite_differences():
    selector = selector_of(
        selector_episodes=2,
        selector_steps=10,
        selector_learning_rate=0.04,
        selector_entropy_weight=0.2,
        selector_l2=0.05,
    )
    logits = selector.arrays()["logits"].copy()
    for head, returns, means in [
        (1, (1, 3), [2, 2, 2]),
        (0, (4, 6), [5, 2, 2]),
        (1, (0, 0), [5, 1, 2]),
    ]:
        for discounted_return in returns:
            selector.add_episode(head, discounted_return)
        for _ in range(10):
            logits = sgd_step(logits, head, np.mean(returns), means)
        assert selector.probabilities == pytest.approx(softmax(logits))
    assert selector.entropy == pytest.approx(-softmax(logits) @ np.log(softmax(logits)))


def test_a_head_waits_for_enough_episodes_of_its_own():
    selector = selector_of([(0, 1), (1, 50), (2, 70), (0, 2), (1, 50)], selector_episodes=3)
    assert selector.probabilities.tolist() == selector_of().probabilities.tolist()
    assert selector.probabilities == pytest.approx([1 / 3] * 3, abs=0.01)
    selector.add_episode(0, 6)
    assert selector.arrays()["means"].tolist() == [3, 3, 3]
    assert selector.arrays()["waiting_count"].tolist() == [0, 2, 1]


@pytest.mark.parametrize("offset", [-100, 100])
def test_the_head_with_the_best_returns_comes_to_be_played_most(offset):
    selector, rng = selector_of(), np.random.default_rng(1)
    for _ in range(100):
        head = rng.choice(3, p=selector.probabilities)
        selector.add_episode(head, offset + (head == 1) + rng.normal(0, 0.2))
    assert selector.best_head == 1 and selector.probabilities[1] > 0.8


def test_returns_count_in_the_unit_of_the_rewards():
    episodes = [(0, 1.0), (0, 2.0), (1, 4.0), (1, 3.0)]
    scaled = selector_of()
    for head, discounted_return in episodes:
        scaled.add_episode(head, 1000 * discounted_return, unit=1000)
    np.testing.assert_allclose(scaled.probabilities, selector_of(episodes).probabilities)


def test_a_uniform_selector_stays_even_and_names_the_head_whose_last_turn_was_best():
    episodes = [(2, -1), (1, -5), (2, -6)]
    selector = selector_of(episodes, selector="uniform", selector_episodes=1)
    assert selector.probabilities == pytest.approx([1 / 3] * 3, rel=1e-12)
    assert selector.best_head == 1
