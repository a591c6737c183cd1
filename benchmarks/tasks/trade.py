"""What the tasks from the trades share. They use PettingZoo alone, as a user's would."""

import abc
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

ByAgent = dict[str, Any]


class Trade(ParallelEnv, abc.ABC):
    """Agents of one kind, who all stay for `length` steps. It declares nothing to Covey.

    Attributes:
        terminates: whether the task is over by then. Otherwise it is cut short.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": []}
    render_mode = None
    readings: int
    control: spaces.Space
    length: int
    terminates = False

    def __init__(self) -> None:
        self.rng = np.random.default_rng()
        self._sensors = spaces.Box(-np.inf, np.inf, (self.readings,), np.float32)

    @abc.abstractmethod
    def _start(self) -> None: ...

    @abc.abstractmethod
    def _read(self) -> tuple[Any, ...]:
        """Returns each reading, as a scalar or `[agent]`. It is called once before each step."""

    @abc.abstractmethod
    def _advance(self, actions: np.ndarray) -> np.ndarray:
        """Takes `[agent]` actions, and returns `[agent]` rewards."""

    def observation_space(self, agent: str) -> spaces.Space:
        return self._sensors

    def action_space(self, agent: str) -> spaces.Space:
        return self.control

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.t = [*self.possible_agents], 0
        self._start()
        return self._observations(), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ...]:
        agents = self.agents
        rewards = self._advance(np.array([np.asarray(actions[x]).item() for x in agents]))
        self.t += 1
        over = self.t == self.length
        self.agents = [] if over else agents
        return (
            self._observations(),
            dict(zip(agents, rewards.tolist(), strict=True)),
            dict.fromkeys(agents, over and self.terminates),
            dict.fromkeys(agents, over and not self.terminates),
            {agent: {} for agent in agents},
        )

    def _observations(self) -> ByAgent:
        rows = np.empty((len(self.possible_agents), self.readings), np.float32)
        for column, values in enumerate(self._read()):
            rows[:, column] = values
        return dict(zip(self.possible_agents, rows, strict=True))


def mean_return(task: Any, player: Callable[[np.ndarray], Any], episodes: int) -> float:
    """Returns what an agent earns in an episode, when each acts by `player` on what it sees."""
    total = 0.0
    for seed in range(episodes):
        observations, _ = task.reset(seed)
        while task.agents:
            observations, rewards, *_ = task.step({k: player(x) for k, x in observations.items()})
            total += sum(rewards.values())
    return total / episodes / len(task.possible_agents)
