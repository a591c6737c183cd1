"""The recurrent layer of policies and critics."""

import functools
from collections.abc import Callable

import sonnet as snt
import tensorflow as tf
import tree

from covey.networks.layers import AgentLinear, linear
from covey.types import Nest

_OPEN_GATE = 1e4  # Its sigmoid is 1 exactly.


class AgentGRU(snt.Module):
    """A gated recurrent unit that forgets everything when an agent's life begins."""

    def __init__(self, size: int, parameter_sets: int, name: str) -> None:
        super().__init__(name=name)
        # A layer for each gate, as XLA does not vectorise what it splits or joins.
        gates = "reset", "keep", "new"
        self._from_input = [
            AgentLinear(size, parameter_sets, f"{gate}_from_input") for gate in gates
        ]
        self._from_memory = [
            AgentLinear(size, parameter_sets, f"{gate}_from_memory") for gate in gates
        ]

    def __call__(
        self, inputs: tf.Tensor, first: tf.Tensor, memory: tf.Tensor, waits: Nest = ()
    ) -> tf.Tensor:
        """Returns the `[batch, time, agent, size]` memory after each step.

        Args:
            inputs: `[batch, time, agent, feature]`.
            first: bool `[batch, time, agent]`, where to start from zero.
            memory: `[batch, agent, size]`, from before the first step.
            waits: bool `[batch, time, agent]`, where the memory stays as it is, or `()`.
        """
        reset, keep, new = (layer(inputs) for layer in self._from_input)
        if tf.is_tensor(waits):
            keep = tf.where(waits[..., None], _OPEN_GATE, keep)
        steps = reset, keep, new, tf.cast(~first, tf.float32)
        weights = [layer.weights_for(memory.shape[-1]) for layer in self._from_memory]
        if inputs.shape[1] == 1:
            return _advance(weights, memory[:, None], steps)
        return _unroll(weights, memory[:, None], steps)


def _advance(weights: Nest, memory: tf.Tensor, steps: Nest) -> tf.Tensor:
    """Maps a `[batch, time, ...]` memory and inputs to the next memory, each time on its own."""
    reset_x, keep_x, new_x, goes_on = steps
    memory *= goes_on[..., None]
    reset_h, keep_h, new_h = (linear(memory, w, b) for w, b in weights)
    keep = tf.sigmoid(keep_x + keep_h + 1.0)  # Leans to remembering before it has learned.
    return keep * memory + (1 - keep) * tf.tanh(new_x + tf.sigmoid(reset_x + reset_h) * new_h)


def _unroll(weights: Nest, start: tf.Tensor, inputs: Nest) -> tf.Tensor:
    """Returns the states that follow a `[batch, 1, ...]` start, for `[batch, time, ...]` inputs.

    Under XLA, TensorFlow's own gradient of a loop is dozens of times slower than this, and a loop
    that is written out takes minutes to compile. So one loop finds the states, another carries
    their gradient back through time, and all steps at once pass it on to inputs and weights.
    """
    # A tape that sees a loop spends seconds on tracing its gradient, wanted or not.
    fixed_weights, *fixed = tree.map_structure(tf.stop_gradient, (weights, start, inputs))
    advance = functools.partial(_advance, fixed_weights)
    before = tf.concat([start, _states_before(advance, *fixed)[:, 1:]], axis=1)

    def step_back(from_later: tf.Tensor, step: Nest) -> tf.Tensor:
        direct, state, step_inputs = step
        with tf.GradientTape() as tape:
            tape.watch(state)
            reached = advance(state, step_inputs)
        return tape.gradient(reached, state, direct + from_later)

    @tf.custom_gradient
    def through_time(states: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        def gradient(direct: tf.Tensor) -> tf.Tensor:
            # DPG finds ∂Q/∂a while the update's tape is recording.
            steps = tree.map_structure(tf.stop_gradient, (direct, before, inputs))
            return direct + _states_before(step_back, tf.zeros_like(start), steps, backwards=True)

        return tf.identity(states), gradient

    return through_time(_advance(weights, before, inputs))


def _states_before(
    step: Callable[..., tf.Tensor], start: tf.Tensor, inputs: Nest, backwards: bool = False
) -> tf.Tensor:
    """Returns the `[batch, time, ...]` state that each step was given, with `_unroll`'s shapes.

    `tf.scan` stores the state after each step, and XLA does not vectorise a step that it stores.
    """
    by_time = tree.map_structure(lambda x: _swap_leading_axes(x)[:, :, None], inputs)
    length = tree.flatten(inputs)[0].shape[1]

    def body(count: tf.Tensor, state: tf.Tensor, stored: tf.TensorArray) -> Nest:
        time = length - 1 - count if backwards else count
        reached = step(state, tree.map_structure(lambda x: tf.gather(x, time), by_time))
        return count + 1, reached, stored.write(time, state)

    empty = tf.TensorArray(start.dtype, length, element_shape=start.shape)
    *_, stored = tf.while_loop(lambda *_: True, body, (0, start, empty), maximum_iterations=length)
    return _swap_leading_axes(stored.stack()[:, :, 0])


def _swap_leading_axes(values: tf.Tensor) -> tf.Tensor:
    return tf.transpose(values, [1, 0, *range(2, len(values.shape))])
