import itertools
import math
import tracemalloc

import numpy as np
import pytest

from covey.errors import UsageError
from covey.specs import DiscreteAction
from tests.environments.playing import make, play


@pytest.mark.parametrize(
    ("count", "extent", "size"),
    [(3, 3, 14), (6, 1.5, 26), (15, 2.2, 26), (65, 4, 26), (200, 7, 26)],
)
def test_an_episode_starts_inside_the_square_with_spaced_landmarks(count, extent, size):
    task = make("navigation", copies=600 // count, N=count)
    assert task.reset().observation["agent"].shape[1:] == (count, size)
    for points in (task.world.position, task.world.landmarks):
        assert 0.95 * extent < np.abs(points.view(float)).max() <= extent
    gaps = np.abs(task.world.landmarks[:, None] - task.world.landmarks[..., None])
    assert 0.675 <= gaps[:, ~np.eye(count, dtype=bool)].min() < 0.8


def test_observations_reward_and_state_against_plain_loops():
    task = make("navigation", copies=4, with_state=True)
    assert task.spec.groups["agent"].action == DiscreteAction((), (5,), (0,))
    step, world, touches = play(task, 1)[1][-1], task.world, 0
    for copy in range(4):
        agents, landmarks = world.position[copy], world.landmarks[copy]
        for i, agent in enumerate(agents):
            marks = sorted(landmarks - agent, key=abs)[:6]
            others = sorted(np.delete(agents, i) - agent, key=abs)[:5]
            seen = np.array([world.velocity[copy, i], agent, *marks, *others]).view(float)
            assert step.view.observation["agent"][copy, i] == pytest.approx(seen, abs=1e-6)
        pairs = sum(abs(a - b) < 0.3 for a, b in itertools.combinations(agents, 2))
        distance = sum(min(abs(mark - agents)) for mark in landmarks)
        assert step.reward["agent"][copy] == pytest.approx([-distance - 2 * pairs] * 15)
        state = np.concatenate([world.velocity[copy], agents, landmarks]).view(float)
        assert step.view.state[copy] == pytest.approx(state, abs=1e-6)
        touches += pairs
    assert touches


@pytest.mark.parametrize(
    ("positions", "cost"),
    [
        ([0, 0.19, 1j, -1j], 2),
        ([1j, -1j, 0, 0.09], 2),
        ([1j, -1j, 0, 0.11], 0),
        ([0, 1j, 0.14, -1j], 20),
        ([0, 1j, 0.16, -1j], 0),
    ],
)
def test_the_cost_of_touching_depends_on_the_groups(positions, cost):
    task = make("navigation_two_groups")
    task.reset()
    task.world.position[0] = task.world.landmarks[0] = positions
    reward = task.step(task.spec.blank_actions(1)).reward
    assert reward["large"].tolist() == reward["small"].tolist() == [[-cost, -cost]]


def test_each_group_has_its_own_acceleration_and_top_speed():
    task = make("navigation_two_groups", continuous_actions=True)
    task.reset()
    task.world.position[0] = [0, 1, 2, 3]
    up_and_right = np.tile(np.float32([-1, -1, 1, -1, 1]), (1, 2, 1))
    views = [task.step({"large": up_and_right, "small": up_and_right}).view for _ in range(8)]
    for name, first, top in (("large", 0.3, 1.0), ("small", 0.4, 1.3)):
        assert views[0].observation[name][0, 0, :2] == pytest.approx([first, first])
        assert math.hypot(*views[-1].observation[name][0, 0, :2]) == pytest.approx(top)


@pytest.mark.parametrize(
    ("copies", "count", "message"),
    [
        (1, 2, "from 3 to 200"),
        (1, 10**9, "from 3 to 200"),
        (60_000, 200, "at most 209 copies"),
        (10**9, 3, "1 to 65,536 copies"),
    ],
)
def test_sizes_past_the_limits_are_refused_before_allocating(copies, count, message):
    make("navigation")  # So that imports are not counted.
    tracemalloc.start()
    try:
        with pytest.raises(UsageError, match=message):
            make("navigation", copies, N=count)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
