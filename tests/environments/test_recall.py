import numpy as np
import pytest

from tests.environments.playing import make


def episode(task, answer):
    """Returns an episode's steps, in which every action is `answer` of the goal first shown."""
    goal = task.reset().observation["agent"][..., :1]
    return [task.step({"agent": answer(goal)}) for _ in range(10)]


@pytest.mark.parametrize(
    ("continuous", "answer", "expected"),
    [
        (True, lambda goal: goal, 0),
        (True, np.zeros_like, -9),
        (True, lambda goal: -goal, -36),
        (False, lambda goal: np.int32(goal + 1), 0),
        (False, lambda goal: np.ones(goal.shape, np.int32), -9),
    ],
)
def test_returns(continuous, answer, expected):
    steps = episode(make("recall", copies=20, continuous_actions=continuous), answer)
    assert sum(step.reward["agent"] for step in steps).tolist() == [[expected] * 2] * 20


def test_after_the_first_step_only_the_state_holds_the_goals():
    task = make("recall", copies=200, with_state=True, N=3)
    opening = task.reset()
    goal = opening.observation["agent"][..., 0]
    assert len(np.unique(goal, axis=0)) == 8 and set(goal.flat) == {-1, 1}
    for time in range(1, 10):
        view = task.step({"agent": goal[..., None]}).view
        assert (view.observation["agent"] == np.float32([0, time / 10])).all()
        assert np.array_equal(view.state[:, :3], goal)


def test_the_tenth_step_terminates():
    steps = episode(make("recall"), np.zeros_like)
    assert [step.over[0] for step in steps] == [False] * 9 + [True]
    assert [step.discount["agent"].sum() for step in steps] == [2] * 9 + [0]
