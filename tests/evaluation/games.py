"""A game of luck in which a lead is exact only on the same episodes, and players of it."""

import numpy as np

from tests.environments import awkward
from tests.evaluation.untrained import write_snapshot

HERE = __name__


class Lottery(awkward.Plain):
    """The first step pays a prize that `reset` drew, plus the action. Below -0.5 it ends there.

    Args:
        draws: when it draws further random numbers: "never", "each step" or "for high actions".
        shown: whether the agents see the prize.
        seeded: whether it heeds its seed.
    """

    possible_agents = ("buyer_0", "seller_0", "seller_1")

    def __init__(self, draws="never", shown=True, seeded=True, api_key=None):
        super().__init__()
        assert api_key in (None, "hunter2")
        self.draws, self.shown, self.seeded = draws, shown, seeded

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed if self.seeded else None)
        self.time, self.prize = 0, self.rng.uniform(0, 5)
        self.agents = [*self.possible_agents]
        return self._each(self.observe, self.agents), {x: {} for x in self.agents}

    def observe(self, agent):
        return np.float32([self.time, self.prize * self.shown])

    def step(self, actions):
        bids = {agent: float(x[0]) for agent, x in actions.items()}
        if self.draws == "each step" or (
            self.draws == "for high actions" and bids["buyer_0"] > 0.5
        ):
            self.rng.random()
        rewards = {agent: (self.prize + x) * (self.time == 0) for agent, x in bids.items()}
        self.time += 1
        quits, over = bids["buyer_0"] < -0.5, self.time == 3
        self.agents = [] if quits or over else self.agents
        infos = {agent: {"bid": x} for agent, x in bids.items()}
        flags = (dict.fromkeys(bids, x) for x in (quits, over and not quits))
        return self._each(self.observe, bids), rewards, *flags, infos


def quits(observation, info):
    return [-1.0]


def bids(observation, info):
    return [1.0]


def fails_late(observation, info):
    return [1 / (2 - int(observation[0]))]


def idle_snapshot(path, factory=Lottery, **env_args):
    """Its actions lie in the middle of their bounds, or are the first choice."""
    write_snapshot(path, factory, env_args, fill=lambda _, x: np.zeros(x.shape))
    return path
