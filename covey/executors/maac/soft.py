"""Samples choices from the policy, and records how unlikely they were."""

import numpy as np

from covey.executors import sampling
from covey.executors.base import Executor
from covey.executors.runner import Decision
from covey.types import ENTROPY, ByGroup, Nest, View


class SoftExecutor(Executor):
    """Until the policy has been trained, it plays at random."""

    def _explore(self, view: View, decision: Decision) -> tuple[ByGroup, dict[str, Nest]]:
        actions, entropy = {}, {}
        for name, outputs in decision.outputs.items():
            logits = outputs if self._trained else np.zeros_like(outputs)
            spec, legal = self._spec.groups[name].action, view.legal.get(name)
            actions[name], behaviour = sampling.sample(spec, logits, legal, self._rng)
            entropy[name] = -behaviour.log_prob
        return actions, {ENTROPY: entropy}
