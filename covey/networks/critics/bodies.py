"""The hidden layers of a critic: an MLP over all that it sees, or a graph network."""

from collections.abc import Callable, Sequence

import sonnet as snt
import tensorflow as tf

from covey.networks.critics.nodes import Nodes
from covey.networks.layers import Activation, AgentLinear, flatten

_GROUP_EMBEDDING_SIZE = 2
_ROUNDING = 1e-5


class FlatBody(snt.Module):
    """Joins everything into one vector, for Covey's MLP or the user's network."""

    def __init__(self, network: snt.Module, of_team: bool) -> None:
        """Unless the critic is `of_team`, its first set holds its own agent alone."""
        super().__init__(name="flat")
        self._network, self._of_team = network, of_team

    def __call__(self, sets: Sequence[Nodes], context: Sequence[tf.Tensor]) -> tf.Tensor:
        """Returns `[batch, time, critic, width]`. `context` is `[batch, time, critic, ...]`."""
        parts = [flatten(field) for nodes in sets for field in nodes]
        judged = [flatten(nodes.present) for nodes in (sets if self._of_team else sets[:1])]
        real = tf.reduce_any(tf.concat(judged, axis=-1) > 0, axis=-1)
        return self._network(tf.concat([*parts, *context], axis=-1), real)


class GraphBody(snt.Module):
    """Liu et al., "PIC: Permutation Invariant Critic for Multi-Agent Deep Reinforcement Learning".

    Each layer is h_i ← ReLU(Σ_{j≠i} (W h_j + b) / N) + ReLU(U h_i + c), over the N agents present.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        parameter_sets: int,
        num_sets: int,
        pooling: str,
        shrink: bool,
        activation: Activation = tf.nn.relu,
    ) -> None:
        """With `shrink`, each layer's output is also divided by N, as in the paper's code."""
        super().__init__(name="graph")
        self._pooling = pooling
        self._shrink = shrink
        self._activation = activation
        self._messages = [
            AgentLinear(n, parameter_sets, f"message_{i}") for i, n in enumerate(sizes)
        ]
        self._selves = [AgentLinear(n, parameter_sets, f"self_{i}") for i, n in enumerate(sizes)]
        self._embeddings = None
        if num_sets > 1:
            initial = tf.random.normal([num_sets, _GROUP_EMBEDDING_SIZE])
            self._embeddings = tf.Variable(initial, name="group_embeddings")

    def __call__(self, sets: Sequence[Nodes], context: Sequence[tf.Tensor]) -> tf.Tensor:
        """Returns `[batch, time, critic, width]`. `context` is `[batch, time, critic, ...]`."""
        present = tf.concat([nodes.present for nodes in sets], axis=3)
        count = tf.maximum(tf.reduce_sum(present, axis=3, keepdims=True), 1.0)
        hidden = self._first_layer_inputs(sets, context)
        for message, own in zip(self._messages, self._selves, strict=True):
            sent = message(hidden) * present
            received = (tf.reduce_sum(sent, axis=3, keepdims=True) - sent) / count  # Linear in N.
            hidden = self._activation(received) + self._activation(own(hidden))
            if self._shrink:
                hidden /= count
        hidden *= present  # Nothing is negative, so a zero never wins the maximum.
        if self._pooling == "max":
            return _largest_over_nodes(hidden)
        return tf.reduce_sum(hidden / count, axis=3)

    def _first_layer_inputs(self, sets: Sequence[Nodes], context: Sequence[tf.Tensor]) -> tf.Tensor:
        features = _padded_alike([nodes.features for nodes in sets])
        actions = _padded_alike([nodes.action for nodes in sets])
        inputs = []
        for index, nodes in enumerate(sets):
            common = [values[:, :, :, None] for values in context]
            if self._embeddings is not None:
                common.append(self._embeddings[index])
            spread = [nodes.present * values for values in common]
            inputs.append(tf.concat([features[index], actions[index], *spread], axis=-1))
        return tf.concat(inputs, axis=3)


@tf.custom_gradient
def _largest_over_nodes(hidden: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """Takes `[batch, time, critic, node, width]`, none of them negative.

    TensorFlow's own gradient divides by the number of nodes that equal the maximum. XLA may compute
    them twice with different rounding, and then none does.
    """
    largest = tf.reduce_max(hidden, axis=3)

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        won = tf.cast(hidden >= (1 - _ROUNDING) * largest[:, :, :, None], tf.float32)
        return won * (upstream / tf.maximum(tf.reduce_sum(won, axis=3), 1.0))[:, :, :, None]

    return largest, gradient


def _padded_alike(arrays: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Pads `[batch, time, critic, node, width]` arrays to the greatest width."""
    width = max(array.shape[-1] for array in arrays)
    return [tf.pad(array, [[0, 0]] * 4 + [[0, width - array.shape[-1]]]) for array in arrays]
