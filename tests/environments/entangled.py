"""Small environments whose copies are not independent unless Covey makes them so.

In each, an agent sees a number, and earns 1 for saying whether it is positive.
"""

# ruff: noqa: NPY002

import ctypes
import random
import typing

import dm_env
import gymnasium
import numpy as np
from dm_env import specs
from gymnasium import spaces

LENGTH = 4
WORLD = {}
GENERATOR = np.random.default_rng(3)
LIBC = ctypes.CDLL(None)


class Sign(gymnasium.Env):
    """The ordinary case."""

    def __init__(self):
        self.observation_space, self.action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def begin(self, seed):
        super().reset(seed=seed)

    def draw(self):
        return self.np_random.uniform(-1, 1)

    def show(self):
        self.number = self.draw()
        return np.float32([self.number])

    def reset(self, seed=None, options=None):
        self.begin(seed)
        self.time = 0
        return self.show(), {}

    def step(self, action):
        reward = float(action == (self.number > 0))
        self.time += 1
        return self.show(), reward, False, self.time == LENGTH, {}

    def render(self):
        return np.full((2, 2, 3), self.time, np.uint8)


class OwnGenerator(Sign):
    def __init__(self):
        super().__init__()
        self.parts = {"dice": [random.Random(7)]}

    def draw(self):
        return self.parts["dice"][0].uniform(-1, 1)


class OwnGeneratorInSteps(OwnGenerator):
    """Only its openings follow from the seed."""

    def draw(self):
        return super().draw() if self.time else Sign.draw(self)


class LateWorld(OwnGenerator):
    """Its first reset draws the world, which is part of the task."""

    def begin(self, seed):
        self.world = getattr(self, "world", None) or self.draw()

    def reset(self, seed=None, options=None):
        super().reset()
        return np.float32([self.world]), {}


class NeverSeeded(Sign):
    def begin(self, seed):
        pass


class SamplesItsSpace(Sign):
    space = spaces.Box(-1, 1, (), seed=1)

    def draw(self):
        return float(self.space.sample())


class ZeroWithoutSeed(Sign):
    def begin(self, seed):
        super().begin(seed or 0)


class EntropyWithoutSeed(Sign):
    def begin(self, seed):
        self.np_random = np.random.default_rng(seed)


class SeedsNumPy(Sign):
    def begin(self, seed):
        if seed is not None:
            np.random.seed(seed)

    def draw(self):
        return np.random.uniform(-1, 1)


class SeedsNumPyOnce(SeedsNumPy):
    def __init__(self):
        super().__init__()
        np.random.seed(7)

    def begin(self, seed):
        pass


class SeedsPython(Sign):
    def begin(self, seed):
        if seed is not None:
            random.seed(seed)

    def draw(self):
        return random.uniform(-1, 1)


class GeneratorInModule(Sign):
    def draw(self):
        return GENERATOR.uniform(-1, 1)


class CountsEpisodes(Sign):
    """No generator outlasts an episode."""

    episodes = 0

    def begin(self, seed):
        self.episodes += 1
        super().begin(self.episodes)


class SeedMethod(CountsEpisodes):
    def seed(self, seed):
        self.episodes = seed


class FixedTask(dm_env.Environment):
    def __init__(self):
        self._random = np.random.RandomState(7)

    def observation_spec(self):
        return specs.Array((1,), np.float32)

    def action_spec(self):
        return specs.DiscreteArray(2)

    def reset(self):
        self._time, self._number = 0, np.float32(self._random.uniform(-1, 1, 1))
        return dm_env.restart(self._number)

    def step(self, action):
        reward = float(action == (self._number[0] > 0))
        self._time, self._number = self._time + 1, np.float32(self._random.uniform(-1, 1, 1))
        return (dm_env.transition, dm_env.truncation)[self._time == LENGTH](reward, self._number)


class AlwaysTheSame(Sign):
    def begin(self, seed):
        super().begin(7)


class SeldomRandom(Sign):
    def draw(self):
        return float(super().draw() > 0.9999)


class WorldOfItsOwn(Sign):
    """Each copy is another game, and none disturbs another."""

    def __init__(self):
        super().__init__()
        self.size = np.random.default_rng().random()

    def draw(self):
        return self.size * super().draw()


class StateInModule(Sign):
    number = property(lambda _: WORLD["number"], lambda _, x: WORLD.update(number=x))


class StateInClassWithoutSeed(Sign):
    world: typing.ClassVar = {"dice": np.random.default_rng(7)}
    number = property(lambda x: x.world["number"], lambda x, value: x.world.update(number=value))

    def draw(self):
        return self.world["dice"].uniform(-1, 1)


class StateInLibrary(Sign):
    def begin(self, seed):
        if seed is not None:
            LIBC.srand(seed)

    def draw(self):
        return LIBC.rand() / 2**30 - 1


class StateInModuleWithEntropy(StateInModule):
    def draw(self):
        return random.SystemRandom().uniform(-1, 1)


class ClockInModule(Sign):
    """It draws no random number."""

    time = property(lambda _: WORLD["time"], lambda _, x: WORLD.update(time=x))

    def draw(self):
        return self.time / LENGTH


class OneAtATime(Sign):
    def __init__(self):
        super().__init__()
        assert not WORLD.get("running"), "the simulator is already running"
        WORLD["running"] = True

    def close(self):
        WORLD["running"] = False


class ClosesForAll(Sign):
    def __init__(self):
        super().__init__()
        WORLD["open"] = True

    def draw(self):
        return super().draw() * WORLD["open"]

    def close(self):
        WORLD["open"] = False
