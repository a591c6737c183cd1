"""An environment of your own: two dogs must close in on a sheep, which runs from the nearer."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

MOVES = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
DOG_SPEED, REACH, PIXELS = 0.15, 0.25, 200


class Herding(ParallelEnv):
    metadata: ClassVar[dict] = {"name": "herding", "cooperative": True}
    possible_agents = ("dog_0", "dog_1")

    def __init__(self, sheep_speed: float = 0.1, max_cycles: int = 40) -> None:
        self.sheep_speed, self.max_cycles = sheep_speed, max_cycles
        self.rng = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Box:
        return spaces.Box(-2, 2, (6,))

    def action_space(self, agent: str) -> spaces.Discrete:
        return spaces.Discrete(len(MOVES))

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.time = list(self.possible_agents), 0
        self.dogs, self.sheep = self.rng.uniform(-1, 1, (2, 2)), self.rng.uniform(-1, 1, 2)
        return self._observations(), {agent: {} for agent in self.agents}

    def step(self, actions: dict) -> tuple[dict, ...]:
        moves = MOVES[[actions[agent] for agent in self.agents]]
        self.dogs = (self.dogs + DOG_SPEED * moves).clip(-1, 1)
        away = min(self.sheep - self.dogs, key=np.linalg.norm)
        flight = self.sheep_speed * away / (np.linalg.norm(away) + 1e-6)
        self.sheep = (self.sheep + flight).clip(-1, 1)
        self.time += 1

        distances = np.linalg.norm(self.dogs - self.sheep, axis=1)
        caught, late = bool(distances.max() < REACH), self.time >= self.max_cycles
        reward = 1.0 if caught else -0.05 * distances.mean()
        results = [
            dict.fromkeys(self.agents, x) for x in (reward, caught, late, {"caught": caught})
        ]
        if caught or late:
            self.agents = []
        return self._observations(), *results

    def render(self) -> np.ndarray:
        picture = np.full((PIXELS, PIXELS, 3), (110, 160, 90), np.uint8)
        field = np.stack(np.meshgrid(*[np.linspace(-1.1, 1.1, PIXELS)] * 2), axis=-1)
        for place, shade in zip([self.sheep, *self.dogs], (255, 40, 40), strict=True):
            picture[np.linalg.norm(field - place, axis=-1) < 0.07] = shade
        return picture

    def _observations(self) -> dict:
        return {
            agent: np.float32([*own, *(self.sheep - own), *(other - own)])
            for agent, own, other in zip(
                self.possible_agents, self.dogs, self.dogs[::-1], strict=True
            )
        }
