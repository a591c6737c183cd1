"""Gymnasium and dm_env environments."""

import dm_env
import gymnasium
import numpy as np
import pytest
from dm_env import specs

from covey.errors import UsageError
from covey.specs import ArraySpec, BoxAction, DiscreteAction, GroupSpec, TeamSpec
from tests.environments.playing import make, over_time, play


class Counter(dm_env.Environment):
    """Pays the sum of the action, for three steps."""

    def __init__(self, last_discount=0.0, discrete=False):
        self._last_discount, self._discrete = last_discount, discrete

    def observation_spec(self):
        return {"count": specs.Array((), np.int64), "seen": [specs.Array((2,), bool)]}

    def action_spec(self):
        return specs.DiscreteArray(4) if self._discrete else specs.BoundedArray((2,), float, 0, 10)

    def reset(self):
        self._count = 0
        return dm_env.restart(self._observation())

    def step(self, action):
        reward = self.action_spec().validate(action).sum()
        self._count += 1
        if self._count < 3:
            return dm_env.transition(reward, self._observation())
        return dm_env.truncation(reward, self._observation(), self._last_discount)

    def _observation(self):
        return {"count": self._count, "seen": [np.array([True, False])]}


def test_pendulum_is_a_team_of_one_that_meets_a_time_limit():
    outside = gymnasium.make("Pendulum-v1", max_episode_steps=2)
    environment = make(lambda: outside)
    group = GroupSpec(("agent",), ArraySpec((3,)), BoxAction((1,), (-2.0,), (2.0,)))
    assert (environment.spec, environment.time_limit) == (TeamSpec({"agent": group}), 2)
    environment.reset()
    twin = gymnasium.make("Pendulum-v1").unwrapped
    twin.state = outside.unwrapped.state.copy()
    for _ in range(2):
        step = environment.step({"agent": np.float32([[[0.5]]])})
        observation, reward, *_ = twin.step(np.float32([1.0]))
        assert step.reached.observation["agent"][0, 0].tolist() == observation.tolist()
        assert step.reward["agent"][0, 0] == pytest.approx(reward)
    assert step.over[0] and step.discount["agent"][0, 0] == 1


def test_a_fallen_pole_terminates_and_copies_end_apart():
    steps = play(make("gymnasium:CartPole-v1", copies=4), 60)[1]
    assert all(np.array_equal(step.discount["agent"][:, 0] == 0, step.over) for step in steps)
    assert any(0 < step.over.sum() < 4 for step in steps)


def test_taxi_gives_its_mask_in_info():
    environment = make("gymnasium:Taxi-v4", copies=4)
    assert environment.spec.groups["agent"].action == DiscreteAction((), (6,), (0,), masked=True)
    # An illegal pick-up or drop-off would cost 10.
    assert min(step.reward["agent"].min() for step in play(environment, 50)[1]) == -1


def test_vector_environments_are_refused():
    with pytest.raises(UsageError, match="Return a single one"):
        make(lambda: gymnasium.make_vec("CartPole-v1", 2))


def test_an_old_step_is_recognised_behind_a_wrapper():
    class Old(gymnasium.Wrapper):
        def step(self, action):
            observation, reward, done, _, info = self.env.step(action)
            return observation, reward, done, info

    environment = make(lambda: gymnasium.wrappers.TimeLimit(Old(gymnasium.make("CartPole-v1")), 9))
    with pytest.raises(UsageError, match=r"old Gym API: step\(\) returns 4 values"):
        play(environment, 1)


@pytest.mark.parametrize("last_discount", [0.0, 1.0])
def test_dm_env_tells_its_endings_by_the_discount(last_discount):
    environment = make(Counter, last_discount=last_discount)
    observation = environment.spec.groups["agent"].observation
    assert observation == {"count": ArraySpec(()), "seen": (ArraySpec((2,)),)}
    environment.reset()
    steps = [environment.step({"agent": np.float32([[[0, 1]]])}) for _ in range(3)]
    assert over_time(steps, lambda s: s.reward["agent"]) == [[15]] * 3
    assert over_time(steps, lambda s: s.discount["agent"]) == [[1], [1], [last_discount]]
    assert over_time(steps, lambda s: s.view.observation["agent"]["count"]) == [[1], [2], [0]]


def test_dm_env_gets_discrete_actions_in_its_own_dtype():
    environment = make(Counter, discrete=True)
    environment.reset()
    assert environment.step({"agent": np.int32([[[3]]])}).reward["agent"].tolist() == [[3]]


def test_a_time_limit_that_was_put_on_by_hand_is_known():
    def limited():
        return gymnasium.wrappers.TimeLimit(gymnasium.make("Pendulum-v1").unwrapped, 3000)

    assert make(limited).time_limit == 3000
