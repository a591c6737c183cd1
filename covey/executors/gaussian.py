"""Acts with a squashed Gaussian policy, and records the behaviour for off-policy corrections."""

import numpy as np
from acme import core

from covey.executors.base import Executor
from covey.executors.runner import Decision
from covey.networks.policies import Policy
from covey.replay.adders import Adder
from covey.specs import TeamSpec
from covey.types import ByGroup, Nest, View


def blank_behaviour(spec: TeamSpec) -> dict[str, Nest]:
    """Returns the extras of one transition of padding, `[1, 1, agent, ...]`."""
    return {
        "behaviour_mean": spec.blank_actions(1, 1),
        "behaviour_log_probability": spec.per_agent(1, 1, fill=np.float32(0)),
        "unsquashed_action": spec.blank_actions(1, 1),
    }


class GaussianExecutor(Executor):
    """Takes tanh(u), for u ~ N(the policy's output, deviation²).

    Until the first update the mean is zero, as the policy has no statistics to go by.
    """

    def __init__(
        self,
        policy: Policy,
        adder: Adder,
        variable_source: core.VariableSource,
        num_copies: int,
        rng: np.random.Generator,
        *,
        deviation: float,
    ) -> None:
        super().__init__(policy, adder, variable_source, num_copies, rng)
        self._deviation = deviation

    def _explore(self, view: View, decision: Decision) -> tuple[ByGroup, dict[str, Nest]]:
        means, draws, log_probabilities = {}, {}, {}
        for name, outputs in decision.outputs.items():
            means[name] = outputs if self._trained else np.zeros_like(outputs)
            noise = self._rng.standard_normal(outputs.shape, np.float32)
            draws[name] = means[name] + self._deviation * noise
            log_probabilities[name] = _log_probability(draws[name], noise, self._deviation)
        extras = {
            "behaviour_mean": means,
            "behaviour_log_probability": log_probabilities,
            "unsquashed_action": draws,  # A tanh that has rounded to ±1 cannot be undone.
        }
        return {name: np.tanh(draw) for name, draw in draws.items()}, extras


def _log_probability(unsquashed: np.ndarray, noise: np.ndarray, deviation: float) -> np.ndarray:
    """Returns `[batch, agent]` for `[batch, agent, size]` draws and their standard noise.

    It is `squashed_gaussian.log_probability` in NumPy, which spares each step a TensorFlow call.
    """
    gaussian = -0.5 * np.square(noise) - np.log(deviation * np.sqrt(2 * np.pi))
    log_slope = 2 * (np.log(2) - unsquashed - np.logaddexp(0, -2 * unsquashed))
    return np.sum(gaussian - log_slope, axis=-1, dtype=np.float32)
