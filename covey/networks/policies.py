"""What a team acts with: everything that executors receive and snapshots hold."""

import abc
from collections.abc import Sequence

import numpy as np
import sonnet as snt
import tensorflow as tf
import tree

from covey.losses.masks import zero_where_not
from covey.networks import actions
from covey.networks.custom import NetworkFactory, custom_network
from covey.networks.images import observation_network
from covey.networks.layers import (
    Activation,
    AgentLinear,
    AgentMLP,
    flatten,
    variables_of,
    with_identity,
)
from covey.networks.memory import AgentGRU
from covey.networks.normalisers import Normaliser
from covey.specs import GroupSpec, TeamSpec
from covey.types import ByGroup, Nest, View


class Policy(snt.Module):
    """A whole team's policy.

    Attributes:
        spec: the team.
    """

    def __init__(self, spec: TeamSpec) -> None:
        super().__init__(name="policy")
        self.spec = spec

    def initial_memory(self, batch: int) -> ByGroup:
        """Returns `[batch, agent, ...]` arrays for the groups that remember."""
        del batch
        return {}

    @abc.abstractmethod
    def __call__(self, view: View, memory: ByGroup) -> tuple[ByGroup, ByGroup]:
        """Returns `[batch, agent, ...]` outputs and the next memory, for a `[batch, ...]` view."""

    def greedy(self, view: View, outputs: ByGroup) -> ByGroup:
        """Returns `[batch, agent, ...]` actions without noise, in Covey's units."""
        return {
            name: actions.greedy_action(group.action, outputs[name], view.legal.get(name))
            for name, group in self.spec.groups.items()
        }

    def load(self, weights: Sequence[np.ndarray]) -> None:
        """Takes the values of the variables of a policy that was made alike."""
        for variable, value in zip(self.variables, weights, strict=True):
            variable.assign(value)

    def build(self) -> None:
        """Creates the variables, which Sonnet does on the first call."""
        self(*tree.map_structure(tf.constant, (self.spec.blank_view(1), self.initial_memory(1))))


class GroupPolicy(snt.Module):
    """One group's normaliser, observation network, torso, memory and output layer.

    Attributes:
        normaliser: scales observations.
        encoder: the observation network, or None.
    """

    def __init__(
        self,
        name: str,
        group: GroupSpec,
        *,
        layers: Sequence[int],
        memory_size: int,
        shared_weights: bool,
        identity: bool,
        standardise: bool,
        network_factory: NetworkFactory | None,
        activation: Activation = tf.nn.relu,
    ) -> None:
        super().__init__(name=f"group_{name}")
        copies = 1 if shared_weights else group.size
        self._identity = identity and copies < group.size
        self.normaliser = Normaliser(group.observation, standardise)
        self.encoder = observation_network(network_factory, name, group, copies)
        torso = custom_network(network_factory, "policy", name, copies)
        self._torso = torso or AgentMLP(layers, copies, "torso", activation)
        self._core = AgentGRU(memory_size, copies, "core") if memory_size else None
        self._head = AgentLinear(group.action.size, copies, "head", gain=0.1)

    @property
    def acting_modules(self) -> list[snt.Module]:
        """What the policy loss trains: all but the observation network."""
        return [module for module in (self._torso, self._core, self._head) if module]

    @property
    def acting_variables(self) -> list[tf.Variable]:
        return [variable for variable in variables_of(*self.acting_modules) if variable.trainable]

    def features(self, observation: Nest, present: tf.Tensor) -> tf.Tensor:
        """Maps a nest of `[batch, time, agent, ...]` to `[batch, time, agent, feature]`."""
        scaled = self.normaliser(observation, present)
        if self.encoder:
            return zero_where_not(present, self.encoder(scaled, present))
        return tf.concat([flatten(array) for array in tree.flatten(scaled)], axis=-1)

    def hidden(self, features: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        """Runs the torso on `[batch, time, agent, feature]`, which further heads may share.

        `present` is bool `[batch, time, agent]`.
        """
        return self._torso(with_identity(features) if self._identity else features, present)

    def __call__(
        self, features: tf.Tensor, present: tf.Tensor, first: tf.Tensor, memory: tf.Tensor | None
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """Returns `[batch, time, agent, action.size]` outputs, and the memory after the last step.

        Args:
            features: `[batch, time, agent, feature]`.
            present: bool `[batch, time, agent]`.
            first: bool `[batch, time, agent]`.
            memory: `[batch, agent, memory_size]`, or None for a feed-forward policy.
        """
        hidden = self.hidden(features, present)
        if not self._core:
            return self._head(hidden), None
        memories = self._core(hidden, first, memory)
        return self._head(tf.concat([hidden, memories], axis=-1)), memories[:, -1]


class DecentralisedPolicy(Policy):
    """Each agent acts on its own observations. Outputs are logits, or actions before their tanh.

    Attributes:
        groups: each group's networks.
        memory_size: the width of an agent's memory, or 0 without one.
    """

    def __init__(
        self,
        spec: TeamSpec,
        *,
        layers: Sequence[int],
        memory_size: int = 0,
        shared_weights: bool = True,
        identity: bool = True,
        standardise: bool = True,
        network_factory: NetworkFactory | None = None,
        activation: Activation = tf.nn.relu,
    ) -> None:
        super().__init__(spec)
        self.memory_size = memory_size
        self.groups = {
            name: GroupPolicy(
                name,
                group,
                layers=layers,
                memory_size=memory_size,
                shared_weights=shared_weights,
                identity=identity,
                standardise=standardise,
                network_factory=network_factory,
                activation=activation,
            )
            for name, group in spec.groups.items()
        }
        self.build()

    def initial_memory(self, batch: int) -> ByGroup:
        return {
            name: np.zeros((batch, group.size, self.memory_size), np.float32)
            for name, group in self.spec.groups.items()
            if self.memory_size
        }

    @property
    def encoders(self) -> list[snt.Module]:
        """The observation networks."""
        return [group.encoder for group in self.groups.values() if group.encoder]

    @property
    def acting_modules(self) -> list[snt.Module]:
        """Those of all groups."""
        return [module for group in self.groups.values() for module in group.acting_modules]

    def update_statistics(self, view: View) -> None:
        """Fits the normalisers to a `[batch, time, ...]` view."""
        for name, group in self.groups.items():
            group.normaliser.update(view.observation[name], view.present[name])

    def features(self, view: View) -> ByGroup:
        """Returns `[batch, time, agent, feature]` for a `[batch, time, ...]` view."""
        return {
            name: group.features(view.observation[name], view.present[name])
            for name, group in self.groups.items()
        }

    def unroll(self, features: ByGroup, view: View, memory: ByGroup) -> tuple[ByGroup, ByGroup]:
        """Returns `[batch, time, agent, action.size]` outputs and the memory after them.

        Args:
            features: `[batch, time, agent, feature]`.
            view: `[batch, time, ...]`.
            memory: `[batch, agent, memory_size]`, from before the first step.
        """
        outputs, memories = {}, {}
        for name, group in self.groups.items():
            outputs[name], memories[name] = group(
                features[name], view.present[name], view.first[name], memory.get(name)
            )
        return outputs, memories if self.memory_size else {}

    def __call__(self, view: View, memory: ByGroup) -> tuple[ByGroup, ByGroup]:
        view = tree.map_structure(lambda values: values[:, None], view)
        outputs, memory = self.unroll(self.features(view), view, memory)
        return {name: values[:, 0] for name, values in outputs.items()}, memory
