"""An easy PettingZoo task with a reward scale and an episode length of your choice."""

import gymnasium
import numpy as np
import pettingzoo


class Reach(pettingzoo.ParallelEnv):
    """Two agents each steer a point to a goal of their own, which moves every 25 steps.

    Both get minus their mean distance. The task declares neither that they cooperate nor its time
    limit, as users' tasks seldom do. With `length` 1, the only step reaches any goal.
    """

    metadata = {"name": "reach"}  # noqa: RUF012 - as PettingZoo declares it.

    def __init__(self, reward_scale: float = 1.0, length: int = 25) -> None:
        self.possible_agents = ["agent_0", "agent_1"]
        self._reward_scale, self._length = reward_scale, length
        self._speed = 2.0 if length == 1 else 0.25
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> gymnasium.Space:
        return gymnasium.spaces.Box(-np.inf, np.inf, (4,))

    def action_space(self, agent: str) -> gymnasium.Space:
        return gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self.agents, self._time = list(self.possible_agents), 0
        self._points, self._goals = self._rng.uniform(-1, 1, (2, 2, 2))
        return self._observations(), self._for_all({})

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        moves = self._speed * np.stack([actions[agent] for agent in self.agents])
        self._points = np.clip(self._points + moves, -2, 2)
        reward = -self._reward_scale * np.linalg.norm(self._points - self._goals, axis=1).mean()
        self._time += 1
        over = self._time == self._length
        if over:
            self.agents = []
        elif self._time % 25 == 0:
            self._goals = self._rng.uniform(-1, 1, (2, 2))
        terminated = over and self._length == 1
        results = reward, terminated, over and not terminated, {}
        return self._observations(), *map(self._for_all, results)

    def _observations(self) -> dict[str, np.ndarray]:
        rows = np.concatenate([self._points, self._goals], axis=1, dtype=np.float32)
        return dict(zip(self.possible_agents, rows, strict=True))

    def _for_all(self, value: object) -> dict[str, object]:
        return dict.fromkeys(self.possible_agents, value)
