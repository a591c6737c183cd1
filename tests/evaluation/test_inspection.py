"""The part of `check` that `train` runs."""

import collections

import dm_env
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from covey.environments.registry import EnvironmentSource
from covey.errors import UsageError
from covey.evaluation.inspection import require_trainable
from tests.environments import awkward, entangled
from tests.environments.entangled import Sign


class Average:
    def __init__(self):
        self.total, self.count = 0.0, 0

    def __call__(self, value):
        self.total, self.count = self.total + np.abs(value), self.count + 1
        return value / (self.total / self.count + 1)


class ScaledView(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.scaled = Average()

    def observation(self, observation):
        return self.scaled(observation)


class ScaledTeamRewards(BaseParallelWrapper):
    def step(self, actions):
        scaled = vars(self).setdefault("scaled", Average())
        observations, rewards, *rest = self.env.step(actions)
        return observations, {agent: scaled(x) for agent, x in rewards.items()}, *rest


class ScaledTurns(BaseWrapper):
    def observe(self, agent):
        return vars(self).setdefault("scaled", Average())(self.env.observe(agent))


class ScaledTask(dm_env.Environment):
    def __init__(self):
        self._task, self._scaled = entangled.FixedTask(), Average()

    def observation_spec(self):
        return self._task.observation_spec()

    def action_spec(self):
        return self._task.action_spec()

    def reset(self):
        return self._task.reset()

    def step(self, action):
        step = self._task.step(action)
        return step._replace(reward=self._scaled(step.reward))


class Centred(Sign):
    """Has the statistics built in."""

    def __init__(self):
        super().__init__()
        self.statistics = wrappers.utils.RunningMeanStd(shape=(1,))

    def show(self):
        self.statistics.update((seen := super().show())[None])
        return np.float32(seen - self.statistics.mean)


class KeepsAnAverage(Centred):
    def show(self):
        super().show()
        return np.float32([self.number])


class FadingBonus(gymnasium.RewardWrapper):
    steps = 0

    def reward(self, reward):
        self.steps += 1
        return reward + 1 / self.steps


class Levels(gymnasium.RewardWrapper):
    earned = 0

    def reward(self, reward):
        self.earned += reward
        return reward * (1 + self.earned // 10)


class Blurred(gymnasium.ObservationWrapper):
    """Its memory of three observations outlasts a reset."""

    def observation(self, observation):
        recent = vars(self).setdefault("recent", collections.deque(maxlen=3))
        recent.append(observation)
        return np.mean(recent, 0)


def frozen():
    environment = wrappers.NormalizeObservation(Sign())
    environment.update_running_mean = False
    return environment


def check(factory, resuming=False, **arguments):
    require_trainable(EnvironmentSource(factory, arguments), resuming)


WITH_STATISTICS = {
    "NormalizeObservation": lambda: wrappers.TimeLimit(wrappers.NormalizeObservation(Sign()), 3),
    "NormalizeReward": lambda: wrappers.NormalizeReward(Sign()),
    "ScaledView": lambda: wrappers.FrameStackObservation(ScaledView(Blurred(Sign())), 2),
    "ScaledTeamRewards": lambda: BaseParallelWrapper(ScaledTeamRewards(awkward.Plain())),
    "ScaledTurns": lambda: ScaledTurns(awkward.as_aec()),
    "ScaledTask": ScaledTask,
    "Centred": Centred,
}


@pytest.mark.parametrize("name", WITH_STATISTICS)
def test_running_statistics_are_refused_by_name(name):
    with pytest.raises(UsageError, match=f"^{name} keeps running.*normalises by itself.*snapshot"):
        check(WITH_STATISTICS[name])


def test_statistics_around_a_converted_game_are_refused():
    from mpe2.simple import simple

    with pytest.raises(UsageError, match=r"^ScaledTeamRewards keeps running"):
        check(lambda: ScaledTeamRewards(simple.parallel_env()))


def test_a_run_that_has_begun_may_go_on(capsys):
    check(WITH_STATISTICS["NormalizeReward"], resuming=True)
    assert "NormalizeReward keeps running statistics" in capsys.readouterr().err


@pytest.mark.parametrize(
    "factory",
    [
        frozen,
        KeepsAnAverage,
        lambda: wrappers.RecordEpisodeStatistics(wrappers.FrameStackObservation(Sign(), 4)),
        lambda: Levels(FadingBonus(Blurred(Sign()))),
        "junction",
    ],
)
def test_other_wrappers_with_a_memory_pass_in_silence(factory, capsys):
    check(factory)
    assert capsys.readouterr().err == ""


class Black(Sign):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, 255, (6, 6, 1), np.uint8)
        self.picture = self.observation_space.low.copy()

    def paint(self):
        self.picture[:] = 100 + 100 * self.number

    def show(self):
        super().show()
        return self.picture


class DrawsInSomeMode(Black):
    """Each episode opens with a true picture."""

    render = gymnasium.Env.render

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def show(self):
        super().show()
        if self.render_mode or not self.time:
            self.paint()
        return self.picture


class DrawsInRender(Black):
    render = Black.paint


class Stateless(Black):
    def draw(self):
        return 1


class OneCue(DrawsInSomeMode):
    def draw(self):
        return self.number if self.time else super().draw()


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (DrawsInSomeMode, "stand still.*render_mode=rgb_array"),
        (DrawsInRender, "stand still"),
        (Black, "never changed in 1,000 steps"),
    ],
)
def test_images_that_are_never_drawn_are_refused(factory, message):
    with pytest.raises(UsageError, match=message):
        check(factory)


def test_images_that_are_rightly_still_pass(capsys):
    check(DrawsInSomeMode, render_mode="rgb_array")
    check(OneCue)
    check(Stateless)
    assert capsys.readouterr().err == ""


def test_other_observations_that_hide_the_game_are_pointed_out(capsys):
    check(lambda: wrappers.TransformObservation(Sign(), np.zeros_like, None))
    assert "observations of group 'agent' never changed" in capsys.readouterr().err


def test_a_factory_with_one_environment_is_refused():
    only = Sign()
    with pytest.raises(UsageError, match="same environment twice"):
        check(lambda: only)


def test_a_time_limit_that_ends_in_a_termination_is_pointed_out(capsys):
    class Horizon(awkward.Plain):
        max_cycles = awkward.LENGTH

        def terminates(self, agent):
            return self.time == self.max_cycles

    check(Horizon)
    assert "time limit of 6 steps with a termination" in capsys.readouterr().err
