"""MAAC's critic, in which each agent chooses whom to look at."""

import dataclasses
from collections.abc import Sequence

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
from covey.specs import GroupSpec, TeamSpec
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
        codes = {
            name: layer(with_identity(inputs[name]) if name in self._told else inputs[name])
            for name, layer in self._layers.items()
        }
        return leaky_relu(joined(codes))


class AttentionCritic(snt.Module):
    """Gives each agent a value for every one of its options. Its own action is not an input."""

    def __init__(
        self,
        spec: TeamSpec,
        design: AttentionDesign,
        layers: Sequence[int],
        network_factory: NetworkFactory | None = None,
        name: str = "critic",
    ) -> None:
        super().__init__(name=name)
        self._spec = spec
        self._observation_encoders = Encoders(spec, design, "observation_encoders")
        self._action_encoders = Encoders(spec, design, "action_encoders")
        self._attention = Attention(design.width, design.heads, design.uniform)
        self._torsos, self._heads = {}, {}
        for key, group in spec.groups.items():
            copies = design.copies(group)
            torso = custom_network(network_factory, "critic", key, copies)
            self._torsos[key] = torso or AgentMLP(layers, copies, f"torso_{key}", leaky_relu)
            self._heads[key] = AgentLinear(group.action.size, copies, f"head_{key}", gain=0.1)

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
        own = self._observation_encoders(features)
        acting = {name: tf.concat([x, actions[name]], axis=-1) for name, x in features.items()}
        attended = self._attention(own, self._action_encoders(acting), joined(present))
        inputs = by_group(tf.concat([own, attended.context], axis=-1), self._spec)
        values = {name: self._heads[name](self._torsos[name](x)) for name, x in inputs.items()}
        return values, attended
