"""Environments in the styles of other libraries. In each, an agent earns 1 for naming its bit."""

import uuid

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

LENGTH = 5
BIT, CHOICE = spaces.Box(0, 1, (1,)), spaces.Discrete(2)


class Bits:
    """The game itself, for two agents."""

    def start(self, seed=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.time = 0
        return self.draw()

    def draw(self):
        self.bits = self.rng.integers(2, size=2)
        return list(np.float32(self.bits[:, None]))

    def advance(self, actions):
        self.taken = actions
        rewards = [float(x == bit) for x, bit in zip(actions, self.bits, strict=True)]
        self.time += 1
        return self.draw(), rewards, self.time >= LENGTH


class Lists(Bits, gymnasium.Env):
    observation_space, action_space = [BIT] * 2, [CHOICE] * 2

    def reset(self, seed=None, options=None):
        return self.start(seed), self.info()

    def step(self, action):
        seen, rewards, late = self.advance(action)
        return seen, rewards, [False] * 2, [late] * 2, self.info()

    def info(self):
        return {}


class OneSpaceForAll(Lists):
    """As pogema: the spaces are a single agent's, and the infos come in a list."""

    observation_space, action_space = BIT, CHOICE

    def get_num_agents(self):
        return 2

    def info(self):
        return [{"place": 0}, {"place": 1}]


class RowForEach(Lists):
    n_agents = 2
    observation_space, action_space = spaces.Box(0, 1, (2, 1)), spaces.Tuple([CHOICE] * 2)

    def draw(self):
        return np.array(super().draw())


class MasksInInfo(Lists):
    action_space = [spaces.Discrete(3)] * 2

    def __init__(self, key="action_mask", form=list):
        self.key, self.form = key, form

    def info(self):
        return {self.key: self.form([np.int8([1, 1, 0]), np.int8([0, 1, 1])])}


class LikeSmacLite(Bits, gymnasium.Env):
    observation_space = spaces.Tuple([BIT] * 2)
    action_space = spaces.Tuple([spaces.Discrete(3)] * 2)

    def get_state(self):
        return np.float32([*self.bits, self.time])

    def get_avail_actions(self):
        return [[1, 1, 0]] * 2

    def reset(self, seed=None, options=None):
        return tuple(self.start(seed)), {}

    def step(self, action):
        assert all(type(x) is int and x < 2 for x in action), action
        seen, rewards, late = self.advance(action)
        return tuple(seen), sum(rewards), False, late, {"battle_won": late and all(rewards)}


class LikeSmac(Bits):
    """It has no base class, no spaces and no `close`."""

    get_state, get_avail_actions = LikeSmacLite.get_state, LikeSmacLite.get_avail_actions

    def __init__(self, wins=False):
        self.wins = wins

    def get_env_info(self):
        return {"n_agents": 2, "n_actions": 3, "obs_shape": 1, "episode_limit": LENGTH}

    def get_obs(self):
        return self.seen

    def reset(self):
        self.seen = self.start(None if hasattr(self, "rng") else 0)

    def step(self, actions):
        assert all(type(x) is int and x < 2 for x in actions), actions
        self.seen, rewards, late = self.advance(actions)
        return sum(rewards), late, {"battle_won": late and self.wins}


class Traffic(ParallelEnv):
    """A car arrives at every step and stays for three. From the third step on, so does one bus.

    A car that has left is paid 10 a step later. There is no `possible_agents`.
    """

    metadata = {}  # noqa: RUF012

    def __init__(self, uuids=False, length=12):
        self.uuids, self.length = uuids, length

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2,)) if agent.startswith("bus") else BIT

    def action_space(self, agent):
        return CHOICE

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.time, self.leaves, self.gone = 0, {}, []
        return self._arrivals(), {}

    def step(self, actions):
        assert actions.keys() == self.bits.keys(), actions
        rewards = {x: float(actions[x] == self.bits[x]) for x in actions}
        rewards |= dict.fromkeys(self.gone, 10.0)
        self.time += 1
        self.gone = [x for x in actions if self.leaves[x] == self.time]
        self.leaves = {x: end for x, end in self.leaves.items() if x not in self.gone}
        seen = self._arrivals()
        late = dict.fromkeys(seen, self.time >= self.length)
        self.agents = [] if self.time >= self.length else self.agents
        return seen, rewards, dict.fromkeys(self.gone, True), late, {}

    def _arrivals(self):
        name = str(uuid.UUID(bytes=self.rng.bytes(16))) if self.uuids else f"car_{100 + self.time}"
        self.leaves[name] = self.time + 3
        if self.time == 2:
            self.leaves["bus_9"] = np.inf
        self.agents = list(self.leaves)
        self.bits = {x: self.rng.integers(2) for x in self.agents}
        return {x: np.full(self.observation_space(x).shape, b, "f") for x, b in self.bits.items()}
