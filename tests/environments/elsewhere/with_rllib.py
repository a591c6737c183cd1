"""Subclasses of RLlib's own `MultiAgentEnv`."""

import numpy as np
from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv


class Relay(MultiAgentEnv):
    """`fast` acts at every step and `slow` at every other. `late` plays in steps 2 and 3 alone.

    Each sees the time. `slow` is paid 5 while it waits, and has no last observation.
    """

    def __init__(self, config=None):
        super().__init__()
        self.length, self.worker = config.get("length", 5), config.worker_index
        self.possible_agents = ["fast", "slow", "late"]
        self.observation_spaces = dict.fromkeys(self.possible_agents, spaces.Box(0, 99, (1,)))
        self.action_spaces = dict.fromkeys(self.possible_agents, spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.ask(), {}

    def ask(self):
        due = {"fast": True, "slow": self.time % 2 == 0, "late": self.time in (2, 3)}
        self.asked = [agent for agent in due if due[agent]]
        return {agent: np.float32([self.time]) for agent in self.asked}

    def step(self, action_dict):
        assert sorted(action_dict) == sorted(self.asked), action_dict
        self.time += 1
        rewards = {"slow": 5.0} | dict.fromkeys(action_dict, 1.0)
        terminations = {"__all__": False} | ({"late": True} if self.time == 4 else {})
        truncations = {"__all__": self.time >= self.length}
        return self.ask(), rewards, terminations, truncations, {"__common__": {"time": self.time}}


class OldStyle(MultiAgentEnv):
    """It lists no agents, and one pair of spaces serves them all."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return {0: 0, 1: 1}, {}

    def step(self, action_dict):
        return {}, dict(action_dict), {"__all__": True}, {"__all__": False}, {}


class Shifts(MultiAgentEnv):
    """`day` works in the first step and `night` in the fourth. `day` is paid in each."""

    observation_space, action_space = OldStyle.observation_space, OldStyle.action_space

    def __init__(self, config=None, **others):
        super().__init__()
        self.possible_agents, self.wage = ["day", "night"], config["wage"]

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return {"day": 0}, {}

    def step(self, action_dict):
        self.time += 1
        ended = dict.fromkeys(action_dict, True) | {"__all__": self.time == 4}
        return {"night": 1} if self.time == 3 else {}, {"day": self.wage}, ended, {}, {}
