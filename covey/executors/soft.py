"""Samples actions from the policy, and records how unlikely they were."""

from typing import Any, Literal

import numpy as np

from covey.executors import sampling
from covey.executors.base import Executor
from covey.executors.runner import Decision
from covey.types import ENTROPY, ByGroup, Nest, View

Kept = Literal["sum", "parts", "none"]


class SoftExecutor(Executor):
    """Until the policy has been trained, it plays at random."""

    def __init__(self, *arguments: Any, entropy: Kept = "sum") -> None:
        """The `entropy` in "parts" has a last axis: that of the numbers, and of the choices."""
        super().__init__(*arguments)
        self._entropy = entropy

    def _explore(self, view: View, decision: Decision) -> tuple[ByGroup, dict[str, Nest]]:
        actions, entropy = {}, {}
        for name, outputs in decision.outputs.items():
            spec, legal = self._spec.groups[name].action, view.legal.get(name)
            noise = sampling.draw_noise(spec, outputs.shape[:-1], self._rng)
            raw = outputs if self._trained else np.zeros_like(outputs)
            actions[name], u, (numbers, choices) = sampling.sample_with(spec, raw, legal, noise)
            if spec.box:
                numbers = numbers - sampling.log_slope(u, spec.box)
            parts = -np.stack([numbers, choices], axis=-1)
            entropy[name] = parts if self._entropy == "parts" else parts.sum(axis=-1)
        return actions, {} if self._entropy == "none" else {ENTROPY: entropy}
