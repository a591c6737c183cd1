import itertools

import numpy as np
import pytest

from tests.environments.playing import make, over_time, play


@pytest.mark.parametrize(
    ("positions", "cost"), [([0, 0.31, 2], 0), ([0, 0.29, 2], 1), ([0, 0.1, 0.2], 1)]
)
def test_any_touch_costs_one_and_leaves_the_reward_alone(positions, cost):
    task = make("constrained_navigation", N=3, max_cycles=1)
    task.reset()
    task.world.position[0] = positions
    task.world.landmarks[0] = task.world.position[0] + [1j, 0.5j, 0]
    step = task.step(task.spec.blank_actions(1))
    assert step.extras["costs"]["collision"].tolist() == [cost]
    assert step.reward["agent"].tolist() == [[-1.5] * 3]


def test_one_agent_speeds_from_its_third_push():
    task = make("constrained_navigation", N=2)
    task.reset()
    task.world.position[0] = [0, 1j]
    steps = [task.step({"agent": np.int32([[[move], [0]]])}) for move in (2, 2, 2, 0)]
    # Its speeds are 0.5, 0.875, 1.156 and 0.867.
    assert over_time(steps, lambda s: s.extras["costs"]["speeding"]) == [0, 0, 1, 0]


def test_it_is_spread_with_costs_that_the_observations_bear_out():
    steps = play(make("constrained_navigation", copies=6), 30)[1]
    spread = make("spread", copies=6, N=5, local_ratio=0, continuous_actions=False)
    for step, expected in zip(steps, play(spread, 30)[1], strict=True):
        np.testing.assert_equal(step._replace(extras={}), expected)
        for copy, seen in enumerate(step.reached.observation["agent"].view(np.complex64)):
            gaps = [abs(a - b) for a, b in itertools.combinations(seen[:, 1], 2)]
            assert step.extras["costs"]["collision"][copy] == (min(gaps) < 0.3)
            assert step.extras["costs"]["speeding"][copy] == (max(abs(seen[:, 0])) > 1)


def test_half_of_all_episodes_start_with_a_collision():
    task = make("constrained_navigation", copies=2000)
    assert set(task.cost_limits) == {"collision"}
    costs = play(task, 1)[1][0].extras["costs"]
    assert {cost.dtype for cost in costs.values()} == {np.dtype(np.float32)}
    # One pair touches with probability 0.062, and the ten are nearly independent.
    assert costs["collision"].mean() == pytest.approx(1 - 0.938**10, abs=0.04)
