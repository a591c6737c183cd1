"""Small PettingZoo environments with the hard cases that people's own environments have.

Each class is a factory. All of them raise if an action is outside its space or illegal, or if the
agents that act are not exactly those that are playing.

EITHER_ACTIONS take `continuous_actions`, true by default. CONTINUOUS_ONLY, DISCRETE_ONLY and MIXED
have actions of their own. REFUSED holds what no agent serves, with a pattern for each message.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec

LENGTH = 6
BITS = spaces.MultiBinary(3)


class Plain(ParallelEnv):
    """Two agents see the time and a random cue, and earn up to 1 a step for following the cue.

    Episodes meet a time limit after `LENGTH` steps, which is not declared. There is no state().
    """

    metadata = {"name": "awkward"}  # noqa: RUF012 - PettingZoo's own convention.
    render_mode = None
    possible_agents = ("agent_0", "agent_1")

    def __init__(self, continuous_actions=True):
        self.continuous_actions = continuous_actions
        self.rng = np.random.default_rng(0)
        self.closed = False

    def observation_space(self, agent):
        return spaces.Box(-LENGTH, LENGTH, (2,))

    def action_space(self, agent):
        return spaces.Box(-1, 1, (1,)) if self.continuous_actions else spaces.Discrete(2)

    def observe(self, agent):
        return np.array([self.time, self.cue], np.float32)

    def info(self, agent):
        return {"cost": self.cue / LENGTH, "cell": (self.time, self.cue)}

    def reward(self, agent, action):
        return 1 - abs(float(np.ravel(action)[0]) - self.cue) / 2

    def is_legal(self, agent, action):
        return True

    def joins(self, agent):
        return self.time == 0

    def terminates(self, agent):
        return False

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.time, self.cue = 0, self.rng.integers(2)
        self.agents = [agent for agent in self.possible_agents if self.joins(agent)]
        return self._each(self.observe, self.agents), self._each(self.info, self.agents)

    def step(self, actions):
        assert set(actions) == set(self.agents), f"{list(actions)} acted, not {self.agents}"
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action), f"{action!r} is outside its space"
            assert self.is_legal(agent, action), f"{action!r} is illegal for {agent}"
        rewards = {agent: self.reward(agent, action) for agent, action in actions.items()}
        self.time, self.cue = self.time + 1, self.rng.integers(2)
        seen = [agent for agent in self.possible_agents if agent in actions or self.joins(agent)]
        terminations = self._each(self.terminates, seen)
        truncations = dict.fromkeys(seen, self.time >= LENGTH)
        self.agents = [agent for agent in seen if not (terminations[agent] or truncations[agent])]
        observations, infos = self._each(self.observe, seen), self._each(self.info, seen)
        return observations, dict.fromkeys(seen, 0) | rewards, terminations, truncations, infos

    def close(self):
        self.closed = True

    @staticmethod
    def _each(method, agents):
        return {agent: method(agent) for agent in agents}


class ComingAndGoing(Plain):
    """One agent stays to the time limit, one dies early, one joins late, one lives for a step."""

    LIVES = ((0, None), (0, 2), (3, None), (1, 2))  # When each joins, and when it terminates.
    possible_agents = ("agent_0", "agent_1", "agent_2", "agent_3")

    def joins(self, agent):
        return self.time == self.LIVES[self.possible_agents.index(agent)][0]

    def terminates(self, agent):
        return self.time == self.LIVES[self.possible_agents.index(agent)][1]


class PaidWhileAway(ComingAndGoing):
    """Those who have left, or have yet to join, are paid 10 a step."""

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return (
            observations,
            rewards | {x: 10 for x in self.possible_agents if x not in actions},
            *rest,
        )


class MixedEndings(Plain):
    """At the time limit, agent_0 also terminates."""

    def terminates(self, agent):
        return agent == "agent_0" and self.time == LENGTH


class OneStep(Plain):
    def terminates(self, agent):
        return True


class UnlikeNamesakes(Plain):
    """agent_1 sees more than the other two."""

    possible_agents = ("agent_0", "agent_1", "agent_2")

    def observation_space(self, agent):
        return spaces.Box(-LENGTH, LENGTH, (4 if agent == "agent_1" else 2,))

    def observe(self, agent):
        return np.resize(super().observe(agent), self.observation_space(agent).shape)


class OddIds(Plain):
    possible_agents = (7, 3, ("red", 0), ("red", 1), "alice", "blue-team 1")


class NestedObservations(Plain):
    """Every kind of space and dtype, in one Dict."""

    def observation_space(self, agent):
        return spaces.Dict(
            precise=spaces.Box(-np.inf, np.inf, (2,), np.float64),
            bytes=spaces.Box(0, 255, (2,), np.uint8),
            flags=spaces.Box(0, 1, (2,), bool),
            scalar=spaces.Box(0, LENGTH, ()),
            pair=spaces.Tuple((spaces.Discrete(2, start=5), spaces.MultiBinary(2))),
            dice=spaces.MultiDiscrete([2, LENGTH + 1], start=[-1, 0]),
        )

    def observe(self, agent):
        return {
            "precise": np.array([self.time, self.cue], np.float64),
            "bytes": np.array([200, self.cue], np.uint8),
            "flags": np.array([True, self.cue], bool),
            "scalar": float(self.time),
            "pair": (5 + int(self.cue), np.array([1, self.cue], np.int8)),
            "dice": np.array([self.cue - 1, self.time]),
        }


class DiscreteObservations(Plain):
    def observation_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return int(self.cue)


class ScalarObservations(DiscreteObservations):
    def observation_space(self, agent):
        return spaces.Box(0, 1, (), np.float64)


class Images(Plain):
    def observation_space(self, agent):
        return spaces.Box(0, 255, (8, 8, 3), np.uint8)

    def observe(self, agent):
        return np.full((8, 8, 3), 55 + 200 * self.cue, np.uint8)


class HugeObservations(Plain):
    def observation_space(self, agent):
        return spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def observe(self, agent):
        return 5e6 + 1e6 * super().observe(agent).astype(np.float64)


class OddRewards(Plain):
    """An int, and an array of one element."""

    def reward(self, agent, action):
        reward = super().reward(agent, action)
        return round(reward) if agent == "agent_0" else np.array([reward])


class ReusedBuffers(Plain):
    """Every observation of an agent is one array, as is every state."""

    def __init__(self, continuous_actions=True):
        super().__init__(continuous_actions)
        self._buffers = {name: np.zeros(2, np.float32) for name in (*self.possible_agents, "state")}

    def observe(self, agent):
        self._buffers[agent][:] = super().observe(agent)
        return self._buffers[agent]

    def state(self):
        return self.observe("state")


class LopsidedBounds(Plain):
    """A float64 box of two axes, with bounds that float32 cannot hold."""

    LOW = np.array([[0.0, -0.1], [100.0, 0.7]])
    HIGH = np.array([[3.0, 0.1], [100.3, 0.7]])

    def action_space(self, agent):
        return spaces.Box(self.LOW, self.HIGH, dtype=np.float64)


class ShiftedDiscrete(Plain):
    def action_space(self, agent):
        return spaces.Discrete(3, start=-1)


class SeveralChoices(Plain):
    def action_space(self, agent):
        return spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[0, -1], [10, 5]])


class BinaryActions(Plain):
    def action_space(self, agent):
        return spaces.MultiBinary(3)


class WholeNumberBox(Plain):
    def action_space(self, agent):
        return spaces.Box(-1, 2, (2,), np.int32)


class MaskInInfo(ComingAndGoing):
    """Option `time % 3` is illegal. In an agent's last observation, all are."""

    def action_space(self, agent):
        return spaces.Discrete(3)

    def mask(self, agent):
        playing = agent in self.agents
        return ((np.arange(3) != self.time % 3) & playing).astype(np.int8)

    def info(self, agent):
        return super().info(agent) | {"action_mask": self.mask(agent)}

    def is_legal(self, agent, action):
        return self.mask(agent)[action]


class MaskInObservation(MaskInInfo):
    def observation_space(self, agent):
        return spaces.Dict(
            observation=super().observation_space(agent), action_mask=spaces.MultiBinary(3)
        )

    def observe(self, agent):
        return {"observation": super().observe(agent), "action_mask": self.mask(agent)}

    def info(self, agent):
        return Plain.info(self, agent)


class MaskPerChoice(Plain):
    """A MultiDiscrete with a tuple of masks, as Gymnasium has it."""

    def action_space(self, agent):
        return spaces.MultiDiscrete([2, 3])

    def info(self, agent):
        masks = np.ones(2, np.int8), np.int8(np.arange(3) == self.time % 3)
        return super().info(agent) | {"action_mask": masks}

    def is_legal(self, agent, action):
        return action[1] == self.time % 3


class AllAtOnce(ComingAndGoing):
    """The hard cases in one game of two groups, for the price of one compilation."""

    possible_agents = (("red", 0), "red_1", 7, 8)

    def __init__(self, continuous_actions=True):
        super().__init__(continuous_actions)
        self._buffer = np.zeros((5, 5, 2), np.uint8)

    def observation_space(self, agent):
        if agent in (7, 8):
            return spaces.Box(0, 255, self._buffer.shape, np.uint8)
        return NestedObservations.observation_space(self, agent)

    def observe(self, agent):
        if agent in (7, 8):
            self._buffer[:] = 55 + 200 * self.cue
            return self._buffer
        huge = {"precise": 5e6 + 1e6 * np.array([self.time, self.cue], np.float64)}
        return NestedObservations.observe(self, agent) | huge

    def action_space(self, agent):
        if self.continuous_actions:
            return spaces.Box(LopsidedBounds.LOW, LopsidedBounds.HIGH, dtype=np.float64)
        return spaces.Discrete(3, start=-1) if agent in (7, 8) else spaces.MultiDiscrete([2, 3])

    def info(self, agent):
        if self.continuous_actions:
            return super().info(agent)
        legal = np.arange(3) != self.time % 3
        return super().info(agent) | {"action_mask": legal if agent in (7, 8) else ([1, 1], legal)}

    def is_legal(self, agent, action):
        option = action + 1 if agent in (7, 8) else action[-1]
        return self.continuous_actions or option != self.time % 3

    def reward(self, agent, action):
        reward = super().reward(agent, action)
        return round(reward) if agent in (7, 8) else np.array([reward])

    def terminates(self, agent):
        return super().terminates(agent) or (agent, self.time) == (7, LENGTH)


class UnboundedActions(Plain):
    def action_space(self, agent):
        largest = np.finfo(np.float32).max
        low, high = [-np.inf, 0, 3, -np.inf, -largest], [np.inf, 4, np.inf, -2, largest]
        return spaces.Box(np.float32(low), np.float32(high))


class NestedBoxes(Plain):
    def action_space(self, agent):
        return spaces.Tuple([spaces.Box(-1, 1, ()), spaces.Dict(b=spaces.Box(2, 3, (2, 1), float))])

    def reward(self, agent, action):
        return super().reward(agent, action[0])


class NestedChoices(Plain):
    """Its masks are in the form that `sample` takes, which includes that of a MultiBinary."""

    def action_space(self, agent):
        several = spaces.MultiDiscrete([2, 3], np.uint8)
        return spaces.Dict({"cue": spaces.Discrete(2), 7: spaces.Tuple([several, BITS])})

    def info(self, agent):
        mask = {"cue": None, 7: ((None, np.int8([0, 1, self.cue])), np.int8([2, 0, 1]))}
        return super().info(agent) | {"action_mask": mask}

    def is_legal(self, agent, action):
        (_, second), bits = action[7]
        return second in (1, 1 + self.cue) and bits.tolist()[1:] == [0, 1]

    def reward(self, agent, action):
        return super().reward(agent, action["cue"])


class MixedActions(ComingAndGoing):
    def action_space(self, agent):
        free = spaces.Box(0, np.inf, (1,))
        return spaces.Dict(fire=spaces.Discrete(3, start=1), move=spaces.Tuple([free, BITS]))

    def info(self, agent):
        mask = {"fire": np.int8([1, self.cue, 0]), "move": (None, np.int8([2, 2, 1]))}
        return super().info(agent) | {"action_mask": mask}

    def is_legal(self, agent, action):
        return action["fire"] in (1, 1 + self.cue) and action["move"][1][2] == 1

    def reward(self, agent, action):
        return super().reward(agent, action["move"][0])


class NanObservation(Plain):
    def observe(self, agent):
        return super().observe(agent) * (np.nan if (agent, self.time) == ("agent_1", 3) else 1)


class InfiniteReward(Plain):
    def reward(self, agent, action):
        return np.inf if (agent, self.time) == ("agent_1", 3) else 0.0


def as_aec(continuous_actions=True):
    return parallel_to_aec(MixedEndings(continuous_actions))


class OldReset(Plain):
    def reset(self, seed=None, options=None):
        return super().reset(seed)[0]


class OldStep(Plain):
    def step(self, actions):
        observations, rewards, _, dones, infos = super().step(actions)
        return observations, rewards, dones, infos


class WrongShape(Plain):
    def observe(self, agent):
        return np.zeros(3 if (agent, self.time) == ("agent_1", 2) else 2, np.float32)


class WrongCategory(DiscreteObservations):
    def observe(self, agent):
        return self.time


class MissingKey(NestedObservations):
    def observe(self, agent):
        return {key: part for key, part in super().observe(agent).items() if key != "dice"}


class VectorReward(Plain):
    def reward(self, agent, action):
        return np.zeros(2)


class MisspeltReward(Plain):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, {x.replace("_", "-"): 0 for x in rewards}, *rest


class NoLegalAction(MaskInInfo):
    def mask(self, agent):
        return np.zeros(3, np.int8)


class ShortMask(MaskInInfo):
    def mask(self, agent):
        return np.ones(2, np.int8)


class LateMask(MaskInInfo):
    def info(self, agent):
        return super().info(agent) if self.time else {}

    def is_legal(self, agent, action):
        return True


class TextActions(Plain):
    def action_space(self, agent):
        return spaces.Dict(move=spaces.Box(-1, 1, (2,)), say=spaces.Text(8))


class TextObservations(Plain):
    def observation_space(self, agent):
        return spaces.Dict(order=spaces.Text(8))


EITHER_ACTIONS = (
    Plain,
    ComingAndGoing,
    PaidWhileAway,
    MixedEndings,
    OneStep,
    UnlikeNamesakes,
    OddIds,
    NestedObservations,
    DiscreteObservations,
    ScalarObservations,
    Images,
    HugeObservations,
    OddRewards,
    ReusedBuffers,
    AllAtOnce,
    as_aec,
)
CONTINUOUS_ONLY = (LopsidedBounds, UnboundedActions, NestedBoxes)
MIXED = (MixedActions,)
DISCRETE_ONLY = (
    ShiftedDiscrete,
    SeveralChoices,
    BinaryActions,
    WholeNumberBox,
    MaskInInfo,
    MaskInObservation,
    MaskPerChoice,
    NestedChoices,
)
REFUSED = {
    OldReset: r"old Gym API: reset\(\) does not return.*Port it",
    OldStep: r"old Gym API: step\(\) returns 4 values.*Port it",
    WrongShape: r"'agent_1': observation has shape \(3,\).*declares shape \(2,\). Correct",
    WrongCategory: "'agent_0': observation holds 2.*from 0 to 1. Correct",
    MissingKey: "'agent_0': observation has the keys.*declares.*'dice'",
    VectorReward: "'agent_0': its reward is.*Return one number",
    MisspeltReward: "rewards have the key 'agent-0'.*nearest agent is 'agent_0'. Use the ids",
    NoLegalAction: "'agent_0': its action_mask leaves no legal action.*Keep one legal",
    ShortMask: "'agent_0': action_mask is.*Give 3 values",
    LateMask: r"'agent_0': an action_mask appeared.*infos of reset\(\)",
    TextActions: r"'agent_0': action\['say'\] has the space Text.*Wrap the environment",
    TextObservations: r"'agent_0': observation\['order'\] has the space Text.*Wrap the environment",
}
