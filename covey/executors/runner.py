"""Runs a policy on NumPy views."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tree

from covey.errors import NonFiniteError
from covey.networks.policy import Policy
from covey.types import ByGroup, View


class Decision(NamedTuple):
    """`[batch, agent, ...]` arrays: the outputs, the greedy actions and the memory before them."""

    outputs: ByGroup
    greedy: ByGroup
    memory: ByGroup


class PolicyRunner:
    """A policy that is compiled for one number of copies, and carries their memory."""

    def __init__(self, policy: Policy, num_copies: int) -> None:
        self.memory = policy.initial_memory(num_copies)
        self.blank_noise = policy.blank_noise(num_copies)
        blank = policy.spec.blank_view(num_copies)._replace(state=())
        example = blank, self.memory, self.blank_noise

        # Flat arguments spare TensorFlow a walk through the nest on every call.
        def decide(*arrays: tf.Tensor) -> tuple[ByGroup, ByGroup, ByGroup]:
            view, memory, noise = tree.unflatten_as(example, arrays)
            with tf.device("CPU:0"):
                outputs, memory = policy.sampled(view, memory, noise)
                return outputs, policy.greedy(view, outputs), memory

        signature = [tf.TensorSpec(array.shape, array.dtype) for array in tree.flatten(example)]
        function = tf.function(decide, jit_compile=True, autograph=False)
        self._decide = function.get_concrete_function(*signature)

    def __call__(self, view: View, noise: ByGroup | None = None) -> Decision:
        """Takes a `[batch, ...]` view and any noise like `blank_noise`, and advances the memory."""
        before = self.memory
        arrays = tree.flatten((view._replace(state=()), before, noise or self.blank_noise))
        with tf.device("CPU:0"):
            # The public call checks the signature again, which costs more than the policy does.
            tensors = [*map(tf.constant, arrays)]
            results = self._decide._call_flat(tensors, self._decide.captured_inputs)
        outputs, greedy, self.memory = tree.map_structure(np.array, results)
        for name, values in outputs.items():
            if not np.isfinite(values).all():  # Past here it would look like the environment's.
                raise NonFiniteError(f"the policy of group {name!r} gave a NaN or an infinity")
        return Decision(outputs, greedy, before)
