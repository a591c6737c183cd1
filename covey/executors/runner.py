"""Runs a policy on NumPy views."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tree
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import ops

from covey.errors import NonFiniteError
from covey.executors.sampling import team_noise
from covey.networks.policy import Policy
from covey.types import ByGroup, View

_CPU = "/job:localhost/replica:0/task:0/device:CPU:0"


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

        # Flat arguments spare TensorFlow a walk through the nest on every call.
        def decide(*arrays: tf.Tensor) -> tuple[ByGroup, ByGroup, ByGroup]:
            view, memory, noise = tree.unflatten_as(example, arrays)
            with tf.device("CPU:0"):
                outputs, memory = policy.sampled(view, memory, noise)
                if draws:
                    actions, _, memory = policy.drawn(view, outputs, memory, noise)
                    return outputs, actions, memory
                return outputs, policy.greedy(view, outputs), memory

        signature = [tf.TensorSpec(array.shape, array.dtype) for array in tree.flatten(example)]
        function = tf.function(decide, jit_compile=True, autograph=False)
        self._decide = function.get_concrete_function(*signature)
        self._results, self._weights = self._decide.structured_outputs, self._decide.captured_inputs

    def __call__(self, view: View, noise: ByGroup | None = None) -> Decision:
        """Takes a `[batch, ...]` view and any noise like `blank_noise`, and advances the memory."""
        before = self.memory
        arrays = tree.flatten((view._replace(state=()), before, noise or self.blank_noise))
        outputs, greedy, self.memory = tree.unflatten_as(self._results, self._run(arrays))
        for name, values in outputs.items():
            if not np.isfinite(values).all():  # Past here it would look like the environment's.
                raise NonFiniteError(f"the policy of group {name!r} gave a NaN or an infinity")
        return Decision(outputs, greedy, before)

    def _run(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        """Flat arrays, in and out. The public call's checks cost more than the policy does."""
        inputs = [*(ops.EagerTensor(x, _CPU) for x in arrays), *self._weights]
        name, count = self._decide.name.decode(), len(self._decide.outputs)
        with tf.device(_CPU):
            results = execute.quick_execute(name, count, inputs, None, context.context())
        return [x.numpy() for x in results]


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
