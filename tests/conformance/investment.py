"""A small task whose best policy shows whether an agent learned from the right steps."""

import collections

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

GOES_ON, TIME_LIMIT, TERMINATION = "goes on", "time limit", "termination"
COST, PAYOUT = 1.5, 3.5  # Each decision is worth about as much as a right answer.
RENT = (
    2.25  # Paid at every step. It brings a step's worth near 0, so chance endings add less noise.
)


class Investment(ParallelEnv):
    """Each agent answers its cue, and may pay `COST` now to earn `PAYOUT` at the next step.

    It sees how the coming step will end. To invest before a termination is a loss. Before a time
    limit it pays only in the eyes of a critic that bootstraps from the true last observation.

    agent_1 sits out a third of the episodes. With `forgetful`, a cue is shown only at the first
    step, and stays in the state, which no policy sees. Each discrete option has two numbers, and
    only the mask says which one is legal now. A wrong answer is also a cost, and an agent's wealth
    is its cell.
    """

    metadata = {"name": "investment", "cooperative": True}  # noqa: RUF012 - as PettingZoo has it.
    possible_agents = ("agent_0", "agent_1")

    def __init__(self, continuous_actions=True, forgetful=False):
        self._continuous, self._forgetful = continuous_actions, forgetful
        self._actions = spaces.Box(-1, 1, (2,)) if continuous_actions else spaces.Discrete(8)
        self._rng = np.random.default_rng(0)

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (4,))

    def action_space(self, agent):
        return self._actions

    def meaning(self, action):
        """Returns the answer, from -1 to 1, and the investment, from 0 to 1."""
        if self._continuous:
            return float(action[0]), (float(action[1]) + 1) / 2
        return 2 * (action % 2) - 1, action // 2 % 2

    def reset(self, seed=None, options=None):
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self.time = 0
        self.agents = list(self.possible_agents[: 1 if self._rng.random() < 1 / 3 else 2])
        self.cues = {agent: 2 * self._rng.integers(2) - 1 for agent in self.agents}
        self._wealth = {agent: self._rng.integers(2) for agent in self.agents}
        return self._open_step()

    def step(self, actions):
        assert set(actions) == set(self.agents), f"{list(actions)} acted, not {self.agents}"
        rewards, costs = {}, {}
        for agent, action in actions.items():
            assert self._actions.contains(action), f"{action!r} is outside its space"
            assert self._continuous or self._mask[action], f"{action!r} is illegal"
            answer, investment = self.meaning(action)
            rewards[agent] = answer * self.cues[agent] + PAYOUT * self._wealth[agent]
            rewards[agent] -= COST * investment + RENT
            self._wealth[agent] = investment
            costs[agent] = float(answer * self.cues[agent] < 0)
        terminations = dict.fromkeys(actions, self.ending == TERMINATION)
        truncations = dict.fromkeys(actions, self.ending == TIME_LIMIT)
        playing = self.agents if self.ending == GOES_ON else []
        self.time += 1
        observations, infos = self._open_step()
        infos = {x: infos[x] | {"cost": costs[x], "cell": round(self._wealth[x])} for x in actions}
        self.agents = playing
        return observations, rewards, terminations, truncations, infos

    def state(self):
        """LICA's critic has no memory, so it can value an answer only if it sees the cue."""
        if not self._forgetful:
            raise NotImplementedError  # The joined observations hold everything.
        own = [(self.cues.get(x, 0), self._wealth.get(x, 0)) for x in self.possible_agents]
        return np.float32([*np.ravel(own), self.ending == TIME_LIMIT, self.ending == TERMINATION])

    def _open_step(self):
        self.ending = (GOES_ON, GOES_ON, TIME_LIMIT, TERMINATION)[self._rng.integers(4)]
        self._mask = np.int8(np.arange(8) // 4 == self._rng.integers(2))
        shown = not (self._forgetful and self.time)
        ending = self.ending == TIME_LIMIT, self.ending == TERMINATION
        observations = {
            agent: np.float32([self.cues[agent] * shown, self._wealth[agent], *ending])
            for agent in self.agents
        }
        info = {} if self._continuous else {"action_mask": self._mask}
        return observations, dict.fromkeys(self.agents, info)


def habits_of(policy, environment):
    """Returns how often the policy invests before each ending, and how often it answers right."""
    seen = collections.defaultdict(list)
    for seed in range(100):
        observations, infos = environment.reset(seed=seed)
        policy.reset()
        while environment.agents:
            actions = policy(observations, infos)
            for agent, action in actions.items():
                answer, investment = environment.meaning(action)
                seen[environment.ending].append(investment > 0.5)
                moment = "later answer" if environment.time else "first answer"
                seen[moment].append(answer * environment.cues[agent] > 0)
            observations, *_, infos = environment.step(actions)
    return {name: np.mean(values) for name, values in seen.items()}


def faults_of(policy, environment, bootstraps=False):
    """Returns the habits that are not as they should be. By chance they are 0.5, ± 0.05."""
    habits = habits_of(policy, environment)
    sound = {
        "first answer": habits["first answer"] > 0.65,
        "later answer": habits["later answer"] > 0.65,  # A recurrent agent sees its cue only once.
        GOES_ON: habits[GOES_ON] > 0.6,
        TIME_LIMIT: habits[TIME_LIMIT] > 0.6 if bootstraps else habits[TIME_LIMIT] < 0.4,
        TERMINATION: habits[TERMINATION] < 0.4,
    }
    return {name: habits[name] for name, is_sound in sound.items() if not is_sound}
