"""Exploration for the Q-learning agents."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from covey.environments.random_play import random_actions
from covey.executors.base import Executor
from covey.executors.runner import Decision
from covey.executors.sampling import sample_choices
from covey.networks.q_learning.utilities import UtilityPolicy
from covey.specs import TeamSpec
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
        if not self._trained:
            return random_actions(self._spec, view, self._rng), {}
        draw = functools.partial(self._softmax, view, decision) if self._temperature else None
        return epsilon_greedy(self._spec, view, decision.greedy, self._epsilon, self._rng, draw), {}

    def _softmax(self, view: View, decision: Decision, group: str) -> np.ndarray:
        discrete, logits = self._spec.groups[group].action.discrete, decision.outputs[group]
        assert discrete
        return sample_choices(
            discrete, logits / self._temperature, view.legal.get(group), self._rng
        )


def epsilon_greedy(
    spec: TeamSpec,
    view: View,
    greedy: ByGroup,
    epsilon: float | np.ndarray,
    rng: np.random.Generator,
    draw: Callable[[str], np.ndarray] | None = None,
) -> ByGroup:
    """Takes and returns `[batch, agent, n]`. `draw` gives a group's in place of `greedy`.

    `epsilon` is one for all, or `[batch, 1, 1]`.
    """
    actions = random_actions(spec, view, rng)
    for name in spec.groups:
        chosen = draw(name) if draw else greedy[name]
        explores = rng.random((*chosen.shape[:2], 1)) < epsilon
        actions[name] = np.where(explores, actions[name], chosen)
    return actions
