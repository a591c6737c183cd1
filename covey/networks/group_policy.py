"""One group's policy: an encoder, a torso, perhaps a recurrent core, and a head."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import sonnet as snt
import tensorflow as tf
import tree

from covey.losses.masks import zero_where_not
from covey.networks import names
from covey.networks.custom import NetworkFactory, custom_network
from covey.networks.heads import HeadFactory, LinearHead
from covey.networks.images import observation_network
from covey.networks.layers import Activation, AgentMLP, flatten, with_identity
from covey.networks.memory import Memory
from covey.networks.normalisers import Normaliser
from covey.networks.recurrent import AgentGRU
from covey.specs import GroupSpec
from covey.types import Nest, View


class PolicyInputs(NamedTuple):
    """What a group acts on, `[batch, time, agent, ...]`. `View` and `Memory` explain the fields.

    Attributes:
        legal: `()` for actions without a mask.
        cores: `[batch, agent, width]` each, from before the first step.
        labels: zero where one is missing.
        mean_action: the neighbours', in mean-field Q.
    """

    observation: Nest
    legal: Nest
    present: tf.Tensor
    first: tf.Tensor
    cores: Nest = ()
    previous_action: Nest = ()
    labels: Nest = ()
    mean_action: Nest = ()

    @classmethod
    def of(cls, view: View, group: str, memory: Memory) -> "PolicyInputs":
        """Takes a `[batch, time, ...]` view, and what it remembers."""
        shown = view.observation[group], view.legal.get(group, ()), view.present[group]
        return cls(*shown, view.first[group], *memory)


class PolicyOutputs(NamedTuple):
    """What a group's networks give, `[batch, time, agent, ...]`.

    Attributes:
        raw: the head's, from which the distribution is built.
        features: the scaled and encoded observation.
        cores: the state of each core after each step.
        label_logits: an auxiliary's, of all labels joined, or `()`.
    """

    raw: tf.Tensor
    features: tf.Tensor
    cores: Nest
    label_logits: Nest


class Auxiliary(Protocol):
    """A Sonnet module that predicts labels, between a policy's core and its head.

    Attributes:
        classes: how many each label has.
    """

    classes: Sequence[int]

    def trained_with_policy(self) -> list[snt.Module]:
        """Returns those of its modules that the policy's loss trains."""

    def __call__(
        self, hidden: tf.Tensor, torso_inputs: tf.Tensor, inputs: PolicyInputs
    ) -> tuple[tf.Tensor, tf.Tensor, Nest]:
        """Returns what the head reads, the labels' logits, and the states of its own cores.

        All tensors are `[batch, time, agent, ...]`.
        """


AuxiliaryFactory = Callable[[int], Auxiliary]  # Takes the number of parameter sets.


class GroupPolicy(snt.Module):
    """Its `network_factory` is asked for the roles "observation" and "policy".

    Attributes:
        parameter_sets: 1 if the agents share their weights, and else one for each.
        normaliser: scales observations.
        encoder: the observation network, or None.
        auxiliary: what predicts labels, or None.
    """

    def __init__(
        self,
        name: str,
        group: GroupSpec,
        *,
        layers: Sequence[int],
        activation: Activation = tf.nn.relu,
        core_width: int = 0,
        head: HeadFactory = LinearHead,
        auxiliary: AuxiliaryFactory | None = None,
        shared_weights: bool = True,
        identity: bool = True,
        standardise: bool = True,
        network_factory: NetworkFactory | None = None,
    ) -> None:
        """`layers` and `activation` are the torso's. `identity` tells shared weights their agent.

        With `standardise`, observations are scaled by their running statistics.
        """
        super().__init__(name=names.of_group(name))
        self.parameter_sets = sets = group.parameter_sets(shared_weights)
        self._identity, self._masked = identity and sets < group.size, group.masked
        self._turns = group.turns
        self.normaliser = Normaliser(group.observation, standardise)
        self.encoder = observation_network(network_factory, name, group, sets)
        torso = custom_network(network_factory, "policy", name, sets)
        self._torso = torso or AgentMLP(layers, sets, "torso", activation)
        self._core = AgentGRU(core_width, sets, "core") if core_width else None
        self.auxiliary = auxiliary(sets) if auxiliary else None
        self.head = head(group.action, sets)

    def trained_modules(self, with_encoder: bool) -> list[snt.Module]:
        """Returns what the policy's loss trains. Some agents leave the encoder to the critic."""
        auxiliary = self.auxiliary.trained_with_policy() if self.auxiliary else []
        encoder = self.encoder if with_encoder else None
        return [x for x in (self._torso, self._core, *auxiliary, self.head, encoder) if x]

    def features(self, observation: Nest, present: tf.Tensor) -> tf.Tensor:
        """Maps a nest of `[batch, time, agent, ...]` to `[batch, time, agent, feature]`."""
        scaled = self.normaliser(observation, present)
        if self.encoder and self._turns and self.parameter_sets == 1:
            # One player is on turn, and the others' observations are zero.
            own = tree.map_structure(lambda x: tf.reduce_sum(x, axis=2, keepdims=True), scaled)
            encoded = self.encoder(own, tf.reduce_any(present, axis=2, keepdims=True))
            return tf.where(present[..., None], encoded, 0.0)
        if self.encoder:
            return zero_where_not(present, self.encoder(scaled, present))
        return tf.concat([flatten(array) for array in tree.flatten(scaled)], axis=-1)

    def torso_inputs(self, features: tf.Tensor, inputs: PolicyInputs) -> tf.Tensor:
        """Appends any previous actions and the identity to `[batch, time, agent, feature]`."""
        previous = zero_where_not(~inputs.first, tree.flatten(inputs.previous_action))
        features = tf.concat([features, *previous, *tree.flatten(inputs.mean_action)], axis=-1)
        return with_identity(features) if self._identity else features

    def hidden(self, features: tf.Tensor, inputs: PolicyInputs) -> tf.Tensor:
        """Runs only the torso on `[batch, time, agent, feature]`, for a critic that shares it."""
        return self._torso(self.torso_inputs(features, inputs), inputs.present)

    def __call__(self, inputs: PolicyInputs, features: tf.Tensor | None = None) -> PolicyOutputs:
        """`features`, `[batch, time, agent, feature]`, take the place of the observation's own."""
        if features is None:
            features = self.features(inputs.observation, inputs.present)
        torso_inputs = self.torso_inputs(features, inputs)
        hidden, label_logits = self._torso(torso_inputs, inputs.present), ()
        waits = ~inputs.present if self._turns else ()
        cores = (self._core(hidden, inputs.first, inputs.cores[0], waits),) if self._core else ()
        hidden = tf.concat([hidden, *cores], axis=-1)
        if self.auxiliary:
            hidden, label_logits, its_cores = self.auxiliary(hidden, torso_inputs, inputs)
            cores += its_cores
        return PolicyOutputs(self.head(hidden), features, cores, label_logits)

    def distribution(self, raw: tf.Tensor, legal: Nest) -> Any:
        """Takes the head's `[..., n]` outputs, and a mask that broadcasts to them or else `()`."""
        return self.head.distribution(raw, legal if self._masked else None)
