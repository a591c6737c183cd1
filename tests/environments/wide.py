"""Three agents that each observe 10,000 floats."""

import typing

import numpy as np
from gymnasium import spaces


class Wide:
    metadata: typing.ClassVar = {}
    possible_agents = ("agent_0", "agent_1", "agent_2")

    def observation_space(self, agent):
        return spaces.Box(0, 1, (10_000,))

    def action_space(self, agent):
        return spaces.Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        self._rng = self._rng if seed is None else np.random.default_rng(seed)
        self.agents, self._age = [*self.possible_agents], 0
        return self._observations(), self._each({})

    def step(self, actions):
        self._age += 1
        self.agents = self.agents * (self._age < 25)
        reward = -float(np.abs(actions["agent_0"]).sum())
        others = reward, False, not self.agents, {}
        return self._observations(), *map(self._each, others)

    def _observations(self):
        return {agent: self._rng.random(10_000, np.float32) for agent in self.possible_agents}

    def _each(self, value):
        return dict.fromkeys(self.possible_agents, value)
