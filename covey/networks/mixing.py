"""LICA's critic of the whole team's action."""

import sonnet as snt
import tensorflow as tf

from covey.networks.custom import NetworkFactory, custom_network
from covey.networks.layers import AgentLinear, AgentMLP, flatten


class MixingCritic(snt.Module):
    """Q(s, u) = w_2(s) · ReLU(W_1(s) u + b_1(s)) + b_2(s), with no weight forced positive."""

    def __init__(
        self, action_size: int, width: int, hidden: int, factory: NetworkFactory | None
    ) -> None:
        """`hidden` is the width of the hypernetworks' hidden layers, or 0 for linear ones."""
        super().__init__(name="critic")
        self._shape = action_size, width
        self._encoder = custom_network(factory, "state", "team", 1)

        def generator(size: int, hidden: int, name: str, gain: float) -> snt.Sequential:
            layers = AgentMLP([hidden] * bool(hidden), 1, f"{name}_hidden")
            return snt.Sequential([layers, AgentLinear(size, 1, name, gain)])

        self._first_weights = generator(action_size * width, hidden, "first_weights", 0.5)
        self._first_bias = generator(width, 0, "first_bias", 0.5)
        self._second_weights = generator(width, hidden, "second_weights", 0.1)
        self._second_bias = generator(1, width, "second_bias", 0.1)

    def __call__(
        self, state: tf.Tensor, action: tf.Tensor, real: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Returns `[batch, time]` for `[batch, time, 1, ...]` states and joined action vectors.

        Training needs the bool `[batch, time]` `real`, which is false for padding.
        """
        state = _code(self._encoder, state, real)
        # A state that never varies is scaled to 0, which would generate only weights of 0.
        state = tf.concat([state, tf.ones_like(state[..., :1])], axis=-1)
        weights = tf.reshape(self._first_weights(state), [-1, *state.shape[1:3], *self._shape])
        mixed = tf.reduce_sum(action[..., None] * weights, axis=-2) + self._first_bias(state)
        value = tf.reduce_sum(tf.nn.relu(mixed) * self._second_weights(state), axis=-1)
        return value[..., 0] + self._second_bias(state)[..., 0, 0]


class JoinedCritic(snt.Module):
    """The ablation: two hidden layers over the state and the action joined."""

    def __init__(self, width: int, factory: NetworkFactory | None) -> None:
        super().__init__(name="critic")
        self._encoder = custom_network(factory, "state", "team", 1)
        self._torso = AgentMLP([width] * 2, 1, "torso")
        self._head = AgentLinear(1, 1, "head", gain=0.1)

    def __call__(
        self, state: tf.Tensor, action: tf.Tensor, real: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Takes what `MixingCritic` does."""
        inputs = tf.concat([_code(self._encoder, state, real), action], axis=-1)
        return self._head(self._torso(inputs))[..., 0, 0]


def _code(encoder: snt.Module | None, state: tf.Tensor, real: tf.Tensor | None) -> tf.Tensor:
    if not encoder:
        return flatten(state)
    return encoder(state, None if real is None else real[:, :, None])
