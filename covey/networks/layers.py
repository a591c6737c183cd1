"""Layers that serve a whole group at once, with shared weights or a set for each agent."""

import math
from collections.abc import Sequence

import sonnet as snt
import tensorflow as tf


def variables_of(*modules: snt.Module | None) -> tuple[tf.Variable, ...]:
    """Returns the modules' variables. Sonnet's own property raises where there are none."""
    holder = tf.Module()
    holder.modules = modules
    return holder.variables


def flatten(values: tf.Tensor, keep: int = 3) -> tf.Tensor:
    """Joins all axes after the first `keep`. Only the batch size may be unknown."""
    shape = values.shape
    return tf.reshape(values, [-1, *shape[1:keep], math.prod(shape[keep:])])


def with_identity(features: tf.Tensor) -> tf.Tensor:
    """Appends each agent's one-hot index to `[batch, time, agent, feature]`."""
    identity = tf.zeros_like(features[..., :1]) + tf.eye(features.shape[2])
    return tf.concat([features, identity], axis=-1)


class AgentLinear(snt.Module):
    """A linear layer with `copies` sets of weights: 1, or one for each agent."""

    def __init__(self, size: int, copies: int, name: str, gain: float = 1.0) -> None:
        super().__init__(name=name)
        self._size = size
        self._copies = copies
        self._gain = gain

    @snt.once
    def _initialise(self, width: int) -> None:
        draw = snt.initializers.TruncatedNormal(stddev=self._gain / math.sqrt(width))
        self.w = tf.Variable(draw([self._copies, width, self._size], tf.float32), name="w")
        self.b = tf.Variable(tf.zeros([self._copies, self._size]), name="b")

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        """Maps `[batch, time, agent, ..., feature]` to `[batch, time, agent, ..., size]`."""
        shape = inputs.shape
        self._initialise(shape[-1])
        if self._copies == 1:
            outputs = tf.reshape(inputs, [-1, shape[-1]]) @ tf.squeeze(self.w, 0) + self.b
        else:
            rows = tf.reshape(inputs, [-1, self._copies, math.prod(shape[3:-1]), shape[-1]])
            outputs = tf.einsum("ranf,afo->rano", rows, self.w) + self.b[:, None]
        return tf.reshape(outputs, [-1, *shape[1:-1], self._size])


class AgentMLP(snt.Module):
    """Linear layers, each followed by a ReLU."""

    def __init__(self, sizes: Sequence[int], copies: int, name: str) -> None:
        super().__init__(name=name)
        self._layers = [AgentLinear(size, copies, f"linear_{i}") for i, size in enumerate(sizes)]

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        """Maps `[batch, time, agent, feature]` to `[batch, time, agent, sizes[-1]]`."""
        for layer in self._layers:
            inputs = tf.nn.relu(layer(inputs))
        return inputs


class AgentGRU(snt.Module):
    """A gated recurrent unit that forgets everything when an agent's life begins."""

    def __init__(self, size: int, copies: int, name: str) -> None:
        super().__init__(name=name)
        self._from_input = AgentLinear(3 * size, copies, "from_input")
        self._from_memory = AgentLinear(3 * size, copies, "from_memory")

    def __call__(self, inputs: tf.Tensor, first: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        """Returns the `[batch, time, agent, size]` memory after each step.

        Args:
            inputs: `[batch, time, agent, feature]`.
            first: bool `[batch, time, agent]`, where to start from zero.
            memory: `[batch, agent, size]`, from before the first step.
        """
        drive = self._from_input(inputs)
        if inputs.shape[1] == 1:
            return self._advance(memory, (drive[:, 0], first[:, 0]))[:, None]
        by_time = tf.transpose(drive, [1, 0, 2, 3]), tf.transpose(first, [1, 0, 2])
        return tf.transpose(tf.scan(self._advance, by_time, memory), [1, 0, 2, 3])

    def _advance(self, memory: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        drive, first = step
        memory = tf.where(first[..., None], 0.0, memory)
        reset_x, keep_x, new_x = tf.split(drive, 3, axis=-1)
        reset_h, keep_h, new_h = tf.split(self._from_memory(memory[:, None])[:, 0], 3, axis=-1)
        keep = tf.sigmoid(keep_x + keep_h + 1.0)  # Leans to remembering before it has learned.
        return keep * memory + (1 - keep) * tf.tanh(new_x + tf.sigmoid(reset_x + reset_h) * new_h)
