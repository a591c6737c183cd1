"""One group's stochastic policy, with the heads and classifiers that predict its labels."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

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
from covey.specs import BoxAction, DiscreteAction, GroupSpec, TeamSpec
from covey.types import ByGroup, Nest

_FREE_CODE_SIZE = 16  # What the policy knows besides its classifiers' outputs.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ActorDesign:
    """The shape of a policy.

    Attributes:
        memory_size: the width of each recurrent core, or 0 without any.
        deviation: that of a continuous action before its tanh, at first.
        classes: how many each label has. With none, there is no auxiliary.
        classifier_layers: of a separate classifier for each label. With none, a head serves.
        classifier_gradient: whether the policy's loss reaches the classifiers.
        true_labels: whether the policy reads one-hot labels, and not the classifiers' chances.
    """

    layers: Sequence[int]
    activation: Activation
    memory_size: int
    shared_weights: bool
    identity: bool
    standardise: bool
    deviation: float = 1.0
    classes: tuple[int, ...] = ()
    classifier_layers: Sequence[int] = ()
    classifier_gradient: bool = True
    true_labels: bool = False

    def memory_sizes(self, group: GroupSpec) -> dict[str, int]:
        """Returns the width of each part of `Kept` that a group's memory has."""
        classifiers = len(self.classes) if self.classifier_layers else 0
        sizes = {
            "cores": self.memory_size * (1 + classifiers),
            "previous_action": group.action.size if self.memory_size else 0,
            "labels": sum(self.classes) if self.true_labels else 0,
        }
        return {key: size for key, size in sizes.items() if size}

    def blank_memory(self, spec: TeamSpec, batch: int) -> ByGroup:
        """Returns `[batch, agent, size]` zeros, or nothing if the policy keeps nothing."""
        return {
            name: np.zeros((batch, group.size, size), np.float32)
            for name, group in spec.groups.items()
            if (size := sum(self.memory_sizes(group).values()))
        }


class Seen(NamedTuple):
    """What a group acts on. All but `cores` is `[batch, time, agent, ...]`.

    Attributes:
        legal: `()` for actions without a mask.
        previous_action: as a vector. Only a recurrent policy reads it, and others may give `()`.
        labels: one-hot and joined, zero where missing, or `()` without an auxiliary.
        cores: `[batch, agent, size]`, the state of all cores before the first step, or `()`.
    """

    observation: Nest
    legal: Nest
    present: tf.Tensor
    first: tf.Tensor
    previous_action: Nest
    labels: Nest
    cores: Nest


class Kept(NamedTuple):
    """The parts of a memory, in their order: `[batch, agent, size]`, or `()` for one it lacks."""

    cores: Nest = ()
    previous_action: Nest = ()
    labels: Nest = ()


class Thoughts(NamedTuple):
    """What a group makes of what it has seen, `[batch, time, agent, ...]`.

    Attributes:
        outputs: logits, or a Gaussian's means and log deviations.
        label_logits: of all labels joined, or `()`.
        features: the scaled and encoded observation.
        cores: the state of all cores after each step, or `()`.
    """

    outputs: tf.Tensor
    label_logits: Nest
    features: tf.Tensor
    cores: Nest


class Tower(snt.Module):
    """A torso, perhaps a recurrent core, and a linear output."""

    def __init__(
        self, name: str, torso: snt.Module, memory_size: int, outputs: int, copies: int, gain: float
    ) -> None:
        super().__init__(name=name)
        self._torso = torso
        self._core = AgentGRU(memory_size, copies, "core") if memory_size else None
        self._head = AgentLinear(outputs, copies, "head", gain)

    def __call__(
        self, inputs: tf.Tensor, seen: Seen, state: tf.Tensor | None
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor | None]:
        """Returns the outputs, what they were read from, and the core's state after each step.

        `state` is `[batch, agent, size]`, and all else `[batch, time, agent, ...]`.
        """
        hidden, states = self._torso(inputs, seen.present), None
        if self._core:
            states = self._core(hidden, seen.first, state)
            hidden = tf.concat([hidden, states], axis=-1)
        return self._head(hidden), hidden, states


class Actor(snt.Module):
    """One group's networks.

    Attributes:
        copies: its sets of weights: 1, or one for each agent.
        label_spec: treats the labels as the choices of an action.
        classifiers: one for each label, or none.
        memory_columns: where each part of `Kept` that it has lies in an agent's memory.
    """

    def __init__(
        self, name: str, group: GroupSpec, design: ActorDesign, factory: NetworkFactory | None
    ) -> None:
        super().__init__(name=f"group_{name}")
        self._design, self._action = design, group.action
        self.copies = copies = 1 if design.shared_weights else group.size
        self._identity = design.identity and copies < group.size
        self.label_spec = DiscreteAction((len(design.classes),), design.classes, ())
        self.normaliser = Normaliser(group.observation, design.standardise)
        self._encoder = observation_network(factory, name, group, copies)

        def mlp(layers: Sequence[int], role: str) -> AgentMLP:
            return AgentMLP(layers, copies, role, design.activation)

        torso = custom_network(factory, "policy", name, copies) or mlp(design.layers, "torso")
        size, memory, layers = group.action.size, design.memory_size, design.classifier_layers
        self.classifiers = [
            Tower(f"classifier_{k}", mlp(layers, f"classifier_torso_{k}"), memory, count, copies, 1)
            for k, count in enumerate(design.classes if layers else ())
        ]
        self._label_head = self._decoder = None
        if self.classifiers:
            self._tower = Tower("tower", torso, memory, _FREE_CODE_SIZE, copies, gain=1)
            self._decoder = Tower("decoder", mlp(layers, "decoder_torso"), 0, size, copies, 0.01)
        else:
            self._tower = Tower("tower", torso, memory, size, copies, gain=0.01)
            if design.classes:
                self._label_head = AgentLinear(self.label_spec.size, copies, "label_head", 0.1)
        self._deviations = _Deviations(group.action, copies, design.deviation)

        sizes = design.memory_sizes(group)
        ends = zip(sizes.items(), itertools.accumulate(sizes.values()), strict=True)
        self.memory_columns = {key: slice(end - n, end) for (key, n), end in ends}

    @property
    def acting_modules(self) -> list[snt.Module]:
        """What the policy's loss trains."""
        reached = self._design.classifier_gradient and not self._design.true_labels
        own = self._encoder, self._tower, self._label_head, self._decoder, self._deviations
        return [*filter(None, own), *(self.classifiers if reached else [])]

    @property
    def acting_variables(self) -> list[tf.Variable]:
        return [variable for variable in variables_of(*self.acting_modules) if variable.trainable]

    def __call__(self, seen: Seen) -> Thoughts:
        features = self._features(seen)
        inputs, (own_state, *states) = self._inputs(features, seen), self._states(seen)
        outputs, hidden, own_states = self._tower(inputs, seen, own_state)
        label_logits, cores = self._label_head(hidden) if self._label_head else (), [own_states]
        if self._decoder:
            pairs = zip(self.classifiers, states, strict=True)
            logits, _, more = zip(*(each(inputs, seen, x) for each, x in pairs), strict=True)
            label_logits, cores = tf.concat(logits, axis=-1), [*cores, *more]
            joined = tf.concat([outputs, self._verdicts(label_logits, seen)], axis=-1)
            outputs, *_ = self._decoder(joined, seen, None)
        kept = tf.concat(cores, axis=-1) if self._design.memory_size else ()
        return Thoughts(self._deviations(outputs), label_logits, features, kept)

    def unpacked(self, memory: tf.Tensor | None) -> Kept:
        """Takes `[batch, agent, size]`, or None for a group that keeps nothing."""
        if memory is None:
            return Kept()
        return Kept(**{key: memory[..., columns] for key, columns in self.memory_columns.items()})

    def classify(self, seen: Seen, index: int) -> tf.Tensor:
        """Returns the `[batch, time, agent, classes]` logits of one classifier."""
        inputs = self._inputs(self._features(seen), seen)
        return self.classifiers[index](inputs, seen, self._states(seen)[1 + index])[0]

    def _features(self, seen: Seen) -> tf.Tensor:
        scaled = self.normaliser(seen.observation, seen.present)
        if self._encoder:
            return zero_where_not(seen.present, self._encoder(scaled, seen.present))
        return tf.concat([flatten(array) for array in tree.flatten(scaled)], axis=-1)

    def _inputs(self, features: tf.Tensor, seen: Seen) -> tf.Tensor:
        if self._design.memory_size:
            features = tf.concat([features, zero_where_not(~seen.first, seen.previous_action)], -1)
        return with_identity(features) if self._identity else features

    def _states(self, seen: Seen) -> list[tf.Tensor | None]:
        count = 1 + len(self.classifiers)
        return tf.split(seen.cores, count, axis=-1) if self._design.memory_size else [None] * count

    def _verdicts(self, logits: tf.Tensor, seen: Seen) -> tf.Tensor:
        """Returns what the policy reads of the labels, shaped like their joined `logits`."""
        spec = self.label_spec
        if not self._design.true_labels:
            # Logits grow with the classifiers' confidence, until they saturate what reads them.
            chances = actions.relaxed_choice(spec, logits, straight_through=False)
            return chances if self._design.classifier_gradient else tf.stop_gradient(chances)
        guessed = actions.as_vector(spec, actions.greedy_action(spec, logits, None))
        pairs = zip(*(tf.split(x, spec.choices, -1) for x in (seen.labels, guessed)), strict=True)
        return tf.concat([x + (1 - tf.reduce_sum(x, -1, True)) * guess for x, guess in pairs], -1)


class _Deviations(snt.Module):
    """Appends learned log deviations to the means of a continuous action. Logits pass."""

    def __init__(self, action: BoxAction | DiscreteAction, copies: int, initial: float) -> None:
        super().__init__(name="deviations")
        self._logarithms = None
        if isinstance(action, BoxAction):
            values = tf.fill([copies, action.size], math.log(initial))
            self._logarithms = tf.Variable(values, name="logarithms")

    def __call__(self, outputs: tf.Tensor) -> tf.Tensor:
        """Takes `[batch, time, agent, size]`."""
        if self._logarithms is None:
            return outputs
        return tf.concat([outputs, tf.zeros_like(outputs) + self._logarithms], axis=-1)
