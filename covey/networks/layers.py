"""Layers that serve a whole group at once, with shared weights or a set for each agent."""

import math
from collections.abc import Callable, Sequence

import sonnet as snt
import tensorflow as tf

from covey.specs import TeamSpec
from covey.types import ByGroup

Activation = Callable[[tf.Tensor], tf.Tensor]


def variables_of(*modules: snt.Module | None) -> tuple[tf.Variable, ...]:
    """Returns the modules' variables. Sonnet's own property raises where there are none."""
    return _holder(modules).variables


def trainable_variables_of(*modules: snt.Module | None) -> list[tf.Variable]:
    return [variable for variable in variables_of(*modules) if variable.trainable]


def modules_in(*modules: snt.Module | None) -> tuple[tf.Module, ...]:
    """Returns the modules and all their submodules."""
    return _holder(modules).submodules


def _holder(modules: Sequence[snt.Module | None]) -> tf.Module:
    holder = tf.Module()
    holder.modules = modules
    return holder


def flatten(values: tf.Tensor, keep: int = 3) -> tf.Tensor:
    """Joins all axes after the first `keep`. Only the batch size may be unknown."""
    shape = values.shape
    batch = shape[0] or -1  # -1 is ambiguous where there are no features.
    return tf.reshape(values, [batch, *shape[1:keep], math.prod(shape[keep:])])


def with_identity(features: tf.Tensor) -> tf.Tensor:
    """Appends each agent's one-hot index to `[batch, time, agent, feature]`."""
    identity = tf.zeros_like(tf.reduce_sum(features, -1, True)) + tf.eye(features.shape[2])
    return tf.concat([features, identity], axis=-1)


def side_by_side(parts: Sequence[tf.Tensor]) -> tf.Tensor:
    """Joins `[batch, time, agent, feature]` parts. One with a single agent is the whole team's."""
    agents = max(part.shape[2] for part in parts)
    return tf.concat([tf.repeat(x, agents // x.shape[2], axis=2) for x in parts], axis=-1)


def leaky_relu(values: tf.Tensor) -> tf.Tensor:
    """Takes any shape. The slope is PyTorch's, which the papers used, and not TensorFlow's 0.2."""
    return tf.nn.leaky_relu(values, 0.01)


def normalised_relu(values: tf.Tensor) -> tf.Tensor:
    """Ba et al.'s layer normalisation of `[..., feature]`, without weights, and then a ReLU."""
    centred = values - tf.reduce_mean(values, axis=-1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True)
    return tf.nn.relu(centred * tf.math.rsqrt(variance + 1e-5))


def joined(by_group: ByGroup) -> tf.Tensor:
    """Joins `[batch, time, agent, ...]` tensors into one for the team, in its groups' order."""
    return tf.concat([by_group[name] for name in sorted(by_group)], axis=2)


def by_group(team: tf.Tensor, spec: TeamSpec) -> ByGroup:
    """Reverses `joined`, for `[batch, time, all agents, ...]`."""
    sizes = [group.size for group in spec.groups.values()]
    return dict(zip(spec.groups, tf.split(team, sizes, axis=2), strict=True))


class AgentLinear(snt.Module):
    """A linear layer with one set of weights, or one for each agent."""

    def __init__(self, size: int, parameter_sets: int, name: str, gain: float = 1.0) -> None:
        super().__init__(name=name)
        self._size = size
        self._parameter_sets = parameter_sets
        self._gain = gain

    @snt.once
    def _initialise(self, width: int) -> None:
        initial = snt.initializers.TruncatedNormal(stddev=self._gain / math.sqrt(width))
        self.w = tf.Variable(
            initial([self._parameter_sets, width, self._size], tf.float32), name="w"
        )
        self.b = tf.Variable(tf.zeros([self._parameter_sets, self._size]), name="b")

    def weights_for(self, width: int) -> tuple[tf.Variable, tf.Variable]:
        """Returns `linear`'s w and b, for inputs of `width` features."""
        self._initialise(width)
        return self.w, self.b

    def __call__(self, inputs: tf.Tensor) -> tf.Tensor:
        """Maps `[batch, time, agent, ..., feature]` to `[batch, time, agent, ..., size]`."""
        return linear(inputs, *self.weights_for(inputs.shape[-1]))


def linear(inputs: tf.Tensor, w: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Takes `AgentLinear`'s inputs, a `[set, feature, size]` w and a `[set, size]` b."""
    shape, (sets, width, size) = inputs.shape, w.shape
    if sets == 1:
        outputs = _product(tf.reshape(inputs, [-1, width]), w) + b
    else:
        rows = tf.reshape(inputs, [-1, sets, math.prod(shape[3:-1]), width])
        outputs = tf.einsum("ranf,afo->rano", rows, w) + b[:, None]
    return tf.reshape(outputs, [-1, *shape[1:-1], size])


def _product(rows: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
    """Multiplies `[row, feature]` by `[1, feature, size]`, in the form that XLA runs fastest."""
    _, width, size = w.shape
    if size == 1:  # It would fuse this product into a loop that it cannot vectorise.
        return tf.reduce_sum(rows * tf.reshape(w, [width]), axis=1, keepdims=True)
    if size < width:  # The gradient of w copies its first factor slowly, so that is the narrow one.
        return tf.matmul(rows, tf.squeeze(tf.transpose(w, [0, 2, 1]), 0), transpose_b=True)
    return rows @ tf.squeeze(w, 0)


class AgentMLP(snt.Module):
    """Linear layers, each followed by an activation."""

    def __init__(
        self,
        sizes: Sequence[int],
        parameter_sets: int,
        name: str,
        activation: Activation = tf.nn.relu,
    ) -> None:
        super().__init__(name=name)
        self._activation = activation
        self._layers = [
            AgentLinear(size, parameter_sets, f"linear_{i}") for i, size in enumerate(sizes)
        ]

    def __call__(self, inputs: tf.Tensor, real: tf.Tensor | None = None) -> tf.Tensor:
        """Maps `[batch, time, agent, feature]` to `[batch, time, agent, sizes[-1]]`."""
        del real  # Only a user's network in its place needs to know which rows are padding.
        for layer in self._layers:
            inputs = self._activation(layer(inputs))
        return inputs

    def of_parts(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        """As a call on `side_by_side(parts)`, but shared weights meet the team's parts once."""
        first, *others = self._layers
        widths = [part.shape[-1] for part in parts]
        w, b = first.weights_for(sum(widths))
        if w.shape[0] > 1:
            return self(side_by_side(parts))
        pairs = zip(parts, tf.split(w, widths, axis=1), strict=True)
        hidden = self._activation(
            sum((linear(x, own, tf.zeros_like(b)) for x, own in pairs), start=b[0])
        )
        for layer in others:
            hidden = self._activation(layer(hidden))
        return hidden
