"""Exploration for off-policy agents."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from covey.environments.random_play import random_actions
from covey.executors.base import Executor
from covey.executors.parameter_noise import ParameterNoise
from covey.executors.runner import Decision
from covey.executors.sampling import sample_choices
from covey.networks.policy import DecentralisedPolicy
from covey.specs import joined_action
from covey.types import ByGroup, Nest, Step, View


class NoisyExecutor(Executor):
    """Adds Gaussian noise to continuous actions, and samples choices from their logits.

    Until the policy has been trained, it plays at random.
    """

    def __init__(
        self,
        policy: DecentralisedPolicy,
        *arguments: Any,
        action_noise: float = 0.0,
        min_noise_share: float = 1.0,
        parameter_noise: float = 0.0,
    ) -> None:
        """Each episode's deviation is log-uniform from `min_noise_share` to 1 × `action_noise`.

        `parameter_noise` is a gap in actions, or 0.
        """
        super().__init__(policy, *arguments)
        self._action_noise, self._min_noise_share = action_noise, min_noise_share
        self._deviations = self._drawn_deviations(self._num_copies)
        self._parameter_noise = None
        if parameter_noise:
            self._parameter_noise = ParameterNoise(policy, parameter_noise, self._rng)

    def _explore(self, view: View, decision: Decision) -> tuple[ByGroup, dict[str, Nest]]:
        if not self._trained:
            return random_actions(self._spec, view, self._rng), {}
        actions = {}
        for name, group in self._spec.groups.items():
            box, discrete, parts = group.action.box, group.action.discrete, []
            if box:
                greedy = decision.greedy[name][..., : box.size]
                noise = self._deviations * self._rng.standard_normal(greedy.shape, np.float32)
                parts.append(np.clip(greedy + noise, *box.limits))
            if discrete:
                logits, legal = decision.outputs[name][..., -discrete.size :], view.legal.get(name)
                parts.append(sample_choices(discrete, logits, legal, self._rng))
            actions[name] = joined_action(parts)
        return actions, {}

    def select_action(self, observation: View) -> ByGroup:
        if self._parameter_noise and self._trained:
            self._parameter_noise.remember(observation, self._runner.memory)
        return super().select_action(observation)

    def observe(self, action: ByGroup, next_timestep: Step) -> None:
        super().observe(action, next_timestep)
        if ended := np.count_nonzero(next_timestep.over):
            self._deviations[next_timestep.over] = self._drawn_deviations(ended)
        # All copies share one set of weights, so the first one's episodes set the pace.
        if self._parameter_noise and self._trained and next_timestep.over[0]:
            self._parameter_noise.resample()

    def update(self, wait: bool = True) -> None:
        super().update(wait)
        if self._parameter_noise:
            self._parameter_noise.take_clean_weights()

    def state(self) -> dict[str, float]:
        return {"parameter_noise": self._parameter_noise.sigma} if self._parameter_noise else {}

    def restore(self, state: Mapping[str, Any]) -> None:
        if self._parameter_noise and "parameter_noise" in state:
            self._parameter_noise.sigma = state["parameter_noise"]

    def _drawn_deviations(self, episodes: int) -> np.ndarray:
        """Returns `[episodes, 1, 1]`."""
        shape, least = (episodes, 1, 1), self._min_noise_share
        powers = self._rng.random(shape, np.float32) if least < 1 else np.zeros(shape, np.float32)
        return self._action_noise * least**powers
