"""Small games, and players of them."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Nim(AECEnv):
    """Players take 1 or 2 of 7 stones, and the last stone wins. To win, leave a multiple of 3."""

    metadata = {"name": "nim", "render_modes": ["ansi"]}  # noqa: RUF012 - as PettingZoo has it.
    possible_agents = ["player_0", "player_1"]  # noqa: RUF012 - likewise.

    def observation_space(self, agent):
        return spaces.Dict(stones=spaces.Discrete(8), action_mask=spaces.MultiBinary(2))

    def action_space(self, agent):
        return spaces.Discrete(2, start=1)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self._stones = [*self.possible_agents], "player_0", 7
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {x: {} for x in self.agents}

    def observe(self, agent):
        return {"stones": self._stones, "action_mask": np.int8([1, self._stones > 1])}

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            self._was_dead_step(action)
            return
        assert 1 <= action <= min(self._stones, 2)
        self._stones -= action
        if not self._stones:
            self.rewards = {x: 1 if x == mover else -1 for x in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        self.agent_selection = self.agents[1 - self.agents.index(mover)]

    def render(self):
        return "|" * self._stones


class Duel(ParallelEnv):
    """One step, in which each side's mean choice counts. The higher wins, or all are paid alike."""

    def __init__(self, agents=("red_0", "red_1", "blue_0"), together=False):
        self.possible_agents, self._together = [*agents], together
        self.metadata = {"name": "duel", **({"cooperative": True} if together else {})}

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = [*self.possible_agents]
        return dict.fromkeys(self.agents, np.ones(1, "f4")), {x: {} for x in self.agents}

    def step(self, actions):
        sides = [[x for x in actions if x.startswith("red") == red] for red in (True, False)]
        lead = float(np.subtract(*(np.mean([actions[x] for x in side]) for side in sides)))
        rewards = {
            x: sign * lead / len(side)
            for sign, side in zip((1, -1), sides, strict=True)
            for x in side
        }
        rewards = dict.fromkeys(actions, float(lead == 0)) if self._together else rewards
        observations, infos = self.reset()
        self.agents = []
        return observations, rewards, *(dict.fromkeys(actions, x) for x in (True, False)), infos


def wise(observation, info):
    return int(observation["stones"]) % 3 or 1


def timid(observation, info):
    return 1


def rock(observation, info):
    return 0


def paper(observation, info):
    return 1


def scissors(observation, info):
    return 2
