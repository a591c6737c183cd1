"""Runs a policy on NumPy views."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from covey.errors import NonFiniteError
from covey.executors.sampling import team_noise
from covey.flat_function import FlatFunction
from covey.networks.policy import Policy
from covey.types import ByGroup, View


class Decision(NamedTuple):
    """`[batch, agent, ...]` arrays: the outputs, the greedy actions and the memory before them."""

    outputs: ByGroup
    greedy: ByGroup
    memory: ByGroup


class PolicyRunner:
    """A policy that is compiled for one number of copies, and carries their memory."""

    def __init__(self, policy: Policy, num_copies: int, draws: bool = False) -> None:
        """One that `draws` gives the actions that its noise picks, in place of the greedy ones."""
        self.memory = policy.initial_memory(num_copies)
        self.blank_noise = (
            team_noise(policy.spec, num_copies, None) if draws else policy.blank_noise(num_copies)
        )
        blank = policy.spec.blank_view(num_copies)._replace(state=())
        example = blank, self.memory, self.blank_noise

        def decide(view: View, memory: ByGroup, noise: ByGroup) -> tuple[ByGroup, ByGroup, ByGroup]:
            with tf.device("CPU:0"):
                outputs, memory = policy.sampled(view, memory, noise)
                if draws:
                    actions, _, memory = policy.drawn(view, outputs, memory, noise)
                    return outputs, actions, memory
                return outputs, policy.greedy(view, outputs), memory

        self._decide = FlatFunction.traced(decide, example, jit_compile=True)

    def __call__(self, view: View, noise: ByGroup | None = None) -> Decision:
        """Takes a `[batch, ...]` view and any noise like `blank_noise`, and advances the memory."""
        before = self.memory
        with tf.device("CPU:0"):
            outputs, greedy, self.memory = self._decide(
                view._replace(state=()), before, noise or self.blank_noise
            )
        for name, values in outputs.items():
            if not np.isfinite(values).all():  # Past here it would look like the environment's.
                raise NonFiniteError(f"the policy of group {name!r} gave a NaN or an infinity")
        return Decision(outputs, greedy, before)


class PolicyActor:
    """Acts as a snapshot of the policy would.

    Attributes:
        rng: what it samples with, or None to take the likeliest actions.
    """

    def __init__(self, policy: Policy, num_copies: int, rng: np.random.Generator | None) -> None:
        self.rng, self._spec, self._num_copies = rng, policy.spec, num_copies
        self._runner = PolicyRunner(policy, num_copies, draws=rng is not None)

    def __call__(self, view: View) -> ByGroup:
        """Returns `[batch, agent, ...]` actions for a `[batch, ...]` view."""
        noise = team_noise(self._spec, self._num_copies, self.rng) if self.rng else None
        return self._runner(view, noise).greedy
