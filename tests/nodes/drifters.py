"""Outside environments whose episodes are hard to go on with. They import no TensorFlow."""

import random
import typing

import numpy as np
from gymnasium import spaces


class Drifters:
    """Its agents leave at random and are paid afterwards, and it draws from global generators."""

    metadata: typing.ClassVar = {}
    possible_agents = ("agent_0", "agent_1")

    def observation_space(self, agent):
        return spaces.Box(-9, 9, (2,))

    def action_space(self, agent):
        return spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        self.agents, self.place = [*self.possible_agents], np.random.normal(size=2)  # noqa: NPY002
        return self._seen(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.place = np.clip(self.place + sum(actions.values()) + random.gauss(0, 0.1), -9, 9)
        seen, ended = self._seen(), {agent: random.random() < 0.08 for agent in self.agents}
        self.agents = [agent for agent in self.agents if not ended[agent]]
        rewards = {agent: -abs(self.place[i]) for i, agent in enumerate(self.possible_agents)}
        return seen, rewards, ended, dict.fromkeys(ended, False), {agent: {} for agent in ended}

    def _seen(self):
        return {agent: self.place.astype("f4") for agent in self.agents}


class Ageing(Drifters):
    """Its episodes depend on how many it has played."""

    episodes = 0

    def reset(self, seed=None, options=None):
        self.episodes += 1
        return super().reset()

    def _seen(self):
        return {agent: np.float32([self.place[0], self.episodes // 3]) for agent in self.agents}
