"""What makes the values that Q-learning and FACMAC fit out of the agents' utilities."""

import abc
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from covey.errors import UsageError
from covey.networks import names
from covey.networks.critics.base import Critic, CriticInputs, anybody
from covey.networks.critics.hypernetworks import (
    MOST_NUMBERS,
    hypernetwork,
    joint_action,
    state_embedding,
    with_constant,
)
from covey.networks.critics.nodes import TEAM
from covey.networks.custom import NetworkFactory
from covey.networks.images import state_network
from covey.networks.layers import joined
from covey.networks.policy import DecentralisedPolicy
from covey.specs import TeamSpec
from covey.types import ByGroup, View


class Choices(NamedTuple):
    """The agents' part of a joint action. All is zero for an absent agent.

    Attributes:
        action: one-hot, `[batch, time, agent, action.size]` by group.
        utility: `[batch, time, agent]` by group, of that action.
        best_utility: likewise, of the best legal one.
    """

    action: ByGroup
    utility: ByGroup
    best_utility: ByGroup


class Mixer(Critic):
    """Only a trainer has one: agents act by their utilities, or by policies.

    Attributes:
        utilities: its own, if it does not mix those that act.
    """

    utilities: DecentralisedPolicy | None = None

    def __init__(self, name: str = names.CRITIC) -> None:
        super().__init__(name=name)

    @abc.abstractmethod
    def __call__(self, inputs: CriticInputs, choices: Choices) -> dict[str, tf.Tensor]:
        """Returns the `[batch, time, 1]` value of `TEAM`, or `[batch, time, agent]` by group."""

    def build(
        self, policy: DecentralisedPolicy, view: View, inputs: CriticInputs, actions: ByGroup
    ) -> None:
        zeros = {name: tf.zeros(x.shape) for name, x in view.present.items()}
        self(inputs, Choices(actions, zeros, zeros))


class Independent(Mixer):
    """Each agent's utility is its own value. With a horizon, the time left scales and shifts it."""

    def __init__(self) -> None:
        super().__init__()
        self._timing = hypernetwork(2, [16], "timing", gain=0.01)

    def __call__(self, inputs: CriticInputs, choices: Choices) -> dict[str, tf.Tensor]:
        return self._timed(choices.utility, inputs)

    def _timed(self, values: dict[str, tf.Tensor], inputs: CriticInputs) -> dict[str, tf.Tensor]:
        """Takes `[batch, time, n]`. No utility knows the time, and this changes no best action."""
        if isinstance(inputs.clock, tuple):
            return values
        log_scale, shift = tf.unstack(self._timing(with_constant(inputs.clock)), axis=-1)
        return {name: tf.exp(log_scale) * x + shift for name, x in values.items()}


class Sum(Independent):
    """Q_tot = Σ Q_i. Sunehag et al., "Value-Decomposition Networks"."""

    def __call__(self, inputs: CriticInputs, choices: Choices) -> dict[str, tf.Tensor]:
        return self._timed({TEAM: tf.reduce_sum(joined(choices.utility), 2, True)}, inputs)


class StateMixer(Mixer):
    """Reads the global state. Its `factory` is asked for the team's "state" network."""

    def __init__(
        self, spec: TeamSpec, factory: NetworkFactory | None, name: str = names.CRITIC
    ) -> None:
        super().__init__(name)
        self._encoder = state_network(factory, spec)

    @abc.abstractmethod
    def _mix(self, state: tf.Tensor, choices: Choices, real: tf.Tensor) -> tf.Tensor:
        """Returns `[batch, time, 1]` for a `[batch, time, 1, feature]` state.

        The bool `[batch, time, 1]` `real` is false on padding.
        """

    def __call__(self, inputs: CriticInputs, choices: Choices) -> dict[str, tf.Tensor]:
        real = anybody(inputs.present)
        state = with_constant(state_embedding(self._encoder, inputs, real))
        return {TEAM: self._mix(state, choices, real[..., None])}


class Monotonic(StateMixer):
    """Q_tot = |w_2(s)| · ELU(|W_1(s)| q + b_1(s)) + b_2(s). Rashid et al., "QMIX"."""

    def __init__(
        self, spec: TeamSpec, factory: NetworkFactory | None, width: int, hidden: int
    ) -> None:
        """`hidden` is the width of the layer that the weights come through, or 0 for none."""
        super().__init__(spec, factory)
        if spec.num_agents * width * hidden > MOST_NUMBERS:
            raise UsageError(
                f"generating {spec.num_agents * width:,} weights from {hidden:,} units would take "
                "too much memory. Lower mixing_width or hypernetwork_width."
            )
        layers, self._shape = [hidden] * bool(hidden), (spec.num_agents, width)
        self._first_weights = hypernetwork(spec.num_agents * width, layers, "first_weights", 0.3)
        self._first_bias = hypernetwork(width, [], "first_bias", 0.3)
        self._second_weights = hypernetwork(width, layers, "second_weights", 0.3)
        self._second_bias = hypernetwork(1, [width], "second_bias", 0.3)

    def _mix(self, state: tf.Tensor, choices: Choices, real: tf.Tensor) -> tf.Tensor:
        weights = tf.reshape(self._first_weights(state), [-1, state.shape[1], *self._shape])
        weighted = tf.abs(weights) * joined(choices.utility)[..., None]
        hidden = tf.nn.elu(tf.reduce_sum(weighted, 2, keepdims=True) + self._first_bias(state))
        value = tf.reduce_sum(hidden * tf.abs(self._second_weights(state)), axis=-1)
        return value + self._second_bias(state)[..., 0]


class Duplex(StateMixer):
    """Q_tot = Σ q_i + Σ (κ_i(s, a) - 1) sg A_i, with q_i = |w_i(s)| Q_i + b_i(s).

    A_i is q_i less its legal maximum. Wang et al., "QPLEX: Duplex Dueling Multi-Agent Q-Learning".
    """

    def __init__(
        self,
        spec: TeamSpec,
        factory: NetworkFactory | None,
        hidden: int,
        heads: int,
        head_layers: Sequence[int],
    ) -> None:
        """`hidden` is as in `Monotonic`. κ is a sum of `heads`, each with layers of its own."""
        super().__init__(spec, factory)
        layers, agents, self._heads = [hidden] * bool(hidden), spec.num_agents, heads
        self._weights = hypernetwork(agents, layers, "weights", 1.0)
        self._bias = hypernetwork(agents, layers, "bias", 0.3)
        self._head_weights = hypernetwork(1, head_layers, "head_weights", 1.0, heads)
        self._agent_gates = hypernetwork(agents, head_layers, "agent_gates", 1.0, heads)
        self._action_gates = hypernetwork(agents, head_layers, "action_gates", 1.0, heads)

    def _mix(self, state: tf.Tensor, choices: Choices, real: tf.Tensor) -> tf.Tensor:
        weights, utility = tf.abs(self._weights(state)[:, :, 0]), joined(choices.utility)
        q = weights * utility + self._bias(state)[:, :, 0]
        advantage = tf.stop_gradient(weights * (utility - joined(choices.best_utility)))
        both = tf.concat([state, joint_action(choices.action)], axis=-1)
        state, both = (tf.repeat(x, self._heads, axis=2) for x in (state, both))
        gates = tf.sigmoid(self._agent_gates(state)) * tf.sigmoid(self._action_gates(both))
        kappa = tf.reduce_sum(tf.abs(self._head_weights(state)) * gates, axis=2)
        return tf.reduce_sum(q + (kappa - 1) * advantage, axis=2, keepdims=True)


class Unconstrained(StateMixer):
    """An MLP over the state and the utilities, plus a bias of the state alone.

    Rashid et al., "Weighted QMIX".
    """

    def __init__(
        self,
        spec: TeamSpec,
        factory: NetworkFactory | None,
        make_utilities: Callable[[], DecentralisedPolicy] | None,
        layers: Sequence[int],
    ) -> None:
        """`make_utilities` gives it some of its own."""
        super().__init__(spec, factory, names.CENTRAL)
        self.utilities = make_utilities() if make_utilities else None
        self._body = hypernetwork(1, layers, "body", 1.0)
        self._bias = hypernetwork(1, layers[:1], "bias", 0.3)

    def _mix(self, state: tf.Tensor, choices: Choices, real: tf.Tensor) -> tf.Tensor:
        both = tf.concat([state, joined(choices.utility)[:, :, None]], axis=-1)
        return (self._body(both) + self._bias(state))[..., 0]
