"""Exploration for the Q-learning agents."""

from typing import Any

import numpy as np

from covey.environments.random_play import random_actions
from covey.executors.base import Executor
from covey.executors.runner import Decision
from covey.executors.sampling import sample_choices
from covey.networks.q_learning.utilities import UtilityPolicy
from covey.types import ByGroup, Nest, View


class EpsilonGreedyExecutor(Executor):
    """Each agent tosses its own coin. It plays at random until the policy has been trained."""

    def __init__(self, policy: UtilityPolicy, *arguments: Any) -> None:
        super().__init__(policy, *arguments)
        self._policy = policy
        self._epsilon, self._temperature = 1.0, 0.0

    def update(self, wait: bool = True) -> None:
        super().update(wait)
        self._epsilon = float(self._policy.epsilon.numpy())
        self._temperature = float(self._policy.temperature.numpy())

    def _explore(self, view: View, decision: Decision) -> tuple[ByGroup, dict[str, Nest]]:
        actions = random_actions(self._spec, view, self._rng)
        if not self._trained:
            return actions, {}
        for name, group in self._spec.groups.items():
            chosen = decision.greedy[name]
            if self._temperature and (discrete := group.action.discrete):
                logits = decision.outputs[name] / self._temperature
                chosen = sample_choices(discrete, logits, view.legal.get(name), self._rng)
            explores = self._rng.random((*chosen.shape[:2], 1)) < self._epsilon
            actions[name] = np.where(explores, actions[name], chosen)
        return actions, {}
