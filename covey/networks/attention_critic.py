"""MAAC's critic, in which each agent chooses whom to look at."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import sonnet as snt
import tensorflow as tf

from covey.networks.attention import Attended, Attention
from covey.networks.custom import NetworkFactory, custom_network
from covey.networks.layers import (
    AgentLinear,
    AgentMLP,
    by_group,
    joined,
    leaky_relu,
    variables_of,
    with_identity,
)
from covey.specs import DiscreteAction, GroupSpec, TeamSpec
from covey.types import ByGroup


@dataclasses.dataclass(frozen=True, kw_only=True)
class AttentionDesign:
    """The shape of an attention network.

    Attributes:
        width: of the codes that attention reads and writes.
        heads: how many share that width.
        uniform: whether all the other agents count alike.
        shared_weights: whether the agents of a group share their encoders and output layers.
        identity: whether shared encoders are told which agent they serve.
    """

    width: int
    heads: int
    uniform: bool
    shared_weights: bool
    identity: bool

    def copies(self, group: GroupSpec) -> int:
        return 1 if self.shared_weights else group.size


class Encoders(snt.Module):
    """One layer for each group, which brings unlike agents to codes of one width."""

    def __init__(self, spec: TeamSpec, design: AttentionDesign, name: str) -> None:
        super().__init__(name=name)
        groups = spec.groups.items()
        self._layers = {
            x: AgentLinear(design.width, design.copies(g), f"of_{x}") for x, g in groups
        }
        self._told = {x for x, g in groups if design.identity and design.copies(g) < g.size}

    def __call__(self, inputs: ByGroup) -> tf.Tensor:
        """Maps `[batch, time, agent, feature]` to `[batch, time, all agents, width]`."""
        return joined({name: self.of_group(name, x) for name, x in inputs.items()})

    def of_group(self, name: str, inputs: tf.Tensor) -> tf.Tensor:
        """Maps `[batch, time, agent, feature]` to `[batch, time, agent, width]`."""
        return leaky_relu(
            self._layers[name](with_identity(inputs) if name in self._told else inputs)
        )


class AttentionCritic(snt.Module):
    """Gives each agent a value for every one of its options, whichever it has taken.

    An action of several choices is worth the sum of its options' values.
    """

    def __init__(
        self,
        spec: TeamSpec,
        design: AttentionDesign,
        layers: Sequence[int],
        network_factory: NetworkFactory | None = None,
        name: str = "critic",
        *,
        option_as_input: bool = False,
    ) -> None:
        """With `option_as_input` each value takes a pass of the torso. Otherwise one gives all."""
        super().__init__(name=name)
        self._spec = spec
        self._observation_encoders = Encoders(spec, design, "observation_encoders")
        self._action_encoders = Encoders(spec, design, "action_encoders")
        self._option_encoders = (
            Encoders(spec, design, "option_encoders") if option_as_input else None
        )
        self._attention = Attention(design.width, design.heads, design.uniform)
        self._torsos, self._heads = {}, {}
        for key, group in spec.groups.items():
            copies, outputs = design.copies(group), 1 if option_as_input else group.action.size
            torso = custom_network(network_factory, "critic", key, copies)
            self._torsos[key] = torso or AgentMLP(layers, copies, f"torso_{key}", leaky_relu)
            self._heads[key] = AgentLinear(outputs, copies, f"head_{key}", gain=0.1)

    @property
    def variables_serving_all(self) -> tuple[tf.Variable, ...]:
        """Those that every agent's loss trains."""
        return variables_of(self._action_encoders, self._attention)

    def __call__(
        self, features: ByGroup, actions: ByGroup, present: ByGroup
    ) -> tuple[ByGroup, Attended]:
        """Returns `[batch, time, agent, action.size]` values, and the whole team's attention.

        Args:
            features: `[batch, time, agent, feature]`, zero for an absent agent.
            actions: one-hot `[batch, time, agent, action.size]`.
            present: bool `[batch, time, agent]`.
        """
        own, attended = self._attend(features, actions, present)
        if self._option_encoders:
            every = {x: np.eye(a.shape[-1], dtype="f4")[:, None] for x, a in actions.items()}
            return self._values_of(every, features, present, attended), attended
        inputs = by_group(tf.concat([own, attended.context], axis=-1), self._spec)
        values = {name: self._value(name, x, present[name]) for name, x in inputs.items()}
        return values, attended

    def taken_value(
        self, features: ByGroup, actions: ByGroup, present: ByGroup
    ) -> tuple[ByGroup, Attended]:
        """As a call, but returns only the `[batch, time, agent]` values of `actions`."""
        if not self._option_encoders:
            values, attended = self(features, actions, present)
            return {x: tf.reduce_sum(q * actions[x], axis=-1) for x, q in values.items()}, attended
        _, attended = self._attend(features, actions, present)
        taken = {x: a[:, :, None] * self._choice_masks(x) for x, a in actions.items()}
        values = self._values_of(taken, features, present, attended)
        return {name: tf.reduce_sum(q, axis=-1) for name, q in values.items()}, attended

    def _attend(
        self, features: ByGroup, actions: ByGroup, present: ByGroup
    ) -> tuple[tf.Tensor, Attended]:
        own = self._observation_encoders(features)
        acting = {name: tf.concat([x, actions[name]], axis=-1) for name, x in features.items()}
        return own, self._attention(own, self._action_encoders(acting), joined(present))

    def _values_of(
        self, options: ByGroup, features: ByGroup, present: ByGroup, attended: Attended
    ) -> ByGroup:
        """Maps one-hot `options` to `[batch, time, agent, option]`.

        They broadcast to `[batch, time, option, agent, action.size]`.
        """
        assert self._option_encoders
        values = {}
        for name, context in by_group(attended.context, self._spec).items():
            count, (_, time, agents, _) = options[name].shape[-3], context.shape
            parts = features[name][:, :, None], options[name], context[:, :, None]
            rows = tf.shape(context)[0], time, count, agents
            # Layers know no axis for options, so these pass for steps in time.
            feature, option, gathered = (
                tf.reshape(
                    tf.broadcast_to(x, [*rows, x.shape[-1]]),
                    [-1, time * count, agents, x.shape[-1]],
                )
                for x in parts
            )
            own = self._option_encoders.of_group(name, tf.concat([feature, option], axis=-1))
            real = tf.repeat(present[name], count, axis=1)
            value = self._value(name, tf.concat([own, gathered], axis=-1), real)
            values[name] = tf.transpose(tf.reshape(value, [-1, time, count, agents]), [0, 1, 3, 2])
        return values

    def _value(self, group: str, codes: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        """Takes `[batch, time, agent, width]` codes, and a bool `[batch, time, agent]`."""
        return self._heads[group](self._torsos[group](codes, real))

    def _choice_masks(self, group: str) -> np.ndarray:
        """Returns `[choice, 1, action.size]`, with ones at each choice's options."""
        action = self._spec.groups[group].action
        assert isinstance(action, DiscreteAction)
        return np.repeat(np.eye(len(action.choices), dtype="f4"), action.choices, axis=1)[:, None]
