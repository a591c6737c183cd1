"""Action-value critics, put together from what they see, a memory, a body and a head."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sonnet as snt
import tensorflow as tf
import tree

from covey.losses.masks import zero_where_not
from covey.networks import critic_inputs
from covey.networks.critic_bodies import FlatBody, GraphBody
from covey.networks.critic_inputs import TEAM, Nodes
from covey.networks.custom import NetworkFactory, custom_network
from covey.networks.layers import AgentLinear, AgentMLP, flatten, with_identity
from covey.networks.memory import AgentGRU
from covey.networks.normalisers import Normaliser
from covey.networks.value_scale import ValueScale
from covey.specs import TeamSpec
from covey.types import ByGroup, View


@dataclasses.dataclass(frozen=True, kw_only=True)
class CriticDesign:
    """The choices that make a critic. docs/agents/mad4pg.md explains them."""

    sees: str
    layers: Sequence[int]
    outputs: int = 1
    neighbours: Mapping[str, Sequence[str]] | None = None
    graph_pooling: str | None = None  # None for an MLP body.
    graph_shrink: bool = False
    shuffled: bool = False
    memory_size: int = 0
    shared_weights: bool = True
    identity: bool = True
    standardise: bool = True
    bounds: tuple[float, float] | None = None
    encoded_groups: frozenset[str] = frozenset()  # Those that have an observation network.


class Situation(NamedTuple):
    """All that critics know but the actions.

    Attributes:
        features: `[batch, time, agent, feature]` by group.
        present: bool `[batch, time, agent]` by group.
        state: a list that may hold the global state's `[batch, time, 1, feature]`.
    """

    features: ByGroup
    present: ByGroup
    state: list[tf.Tensor]


class CriticMemory(snt.Module):
    """A critic's own recurrent summary of one stream of inputs.

    Executors run no critic, so replay holds no state for it. A sequence that begins in the middle
    of an episode starts from a learned reading of the policy's stored memory.
    """

    def __init__(self, size: int, copies: int, name: str) -> None:
        super().__init__(name=name)
        self._start = AgentLinear(size, copies, "start")
        self._embedding = AgentMLP([size], copies, "embedding")
        self._core = AgentGRU(size, copies, "core")

    def __call__(self, inputs: tf.Tensor, first: tf.Tensor, policy_memory: tf.Tensor) -> tf.Tensor:
        """Appends the memory to `[batch, time, agent, feature]` inputs.

        `first` is bool `[batch, time, agent]`, and `policy_memory` is `[batch, agent, size]`.
        """
        start = tf.tanh(self._start(policy_memory[:, None]))[:, 0]
        return tf.concat([inputs, self._core(self._embedding(inputs), first, start)], axis=-1)


class CriticSet(snt.Module):
    """The critics of one group's agents, or the single critic of the team.

    Attributes:
        value_scale: the units of the outputs.
    """

    def __init__(
        self, name: str, spec: TeamSpec, design: CriticDesign, factory: NetworkFactory | None
    ) -> None:
        super().__init__(name=f"for_{name}")
        self._group = None if design.sees == TEAM else name
        self._size = spec.groups[name].size if self._group else 1
        copies = 1 if design.shared_weights else self._size
        self._identity = (design.identity or design.sees == "state") and copies < self._size
        self._tables = {}
        if design.sees not in (TEAM, "decentralised"):
            self._tables = critic_inputs.neighbour_tables(spec, name, design.neighbours)
        self._body: snt.Module
        if network := custom_network(factory, "critic", name, copies):
            self._body = FlatBody(network, of_team=not self._group)
        elif design.graph_pooling:
            num_sets = 1 + len(self._tables) if self._group else len(spec.groups)
            pooling, shrink = design.graph_pooling, design.graph_shrink
            self._body = GraphBody(design.layers, copies, num_sets, pooling, shrink)
        else:
            self._body = FlatBody(AgentMLP(design.layers, copies, "mlp"), of_team=not self._group)
        self._head = AgentLinear(design.outputs, copies, "head", gain=0.1)
        self.value_scale = ValueScale(design.bounds)

    def __call__(
        self, agents: Mapping[str, Nodes], state: list[tf.Tensor], shuffle_seed: tf.Tensor | None
    ) -> tf.Tensor:
        """Returns `[batch, time, critic, outputs]`. `Critic.__call__` explains the arguments."""
        if self._group:
            sets = [critic_inputs.only_itself(agents[self._group])]
            sets += [critic_inputs.others(agents[x], table) for x, table in self._tables.items()]
        else:
            sets = [critic_inputs.whole_group(group) for group in agents.values()]
        if shuffle_seed is not None:
            sets = [critic_inputs.shuffled(x, shuffle_seed + [k, 0]) for k, x in enumerate(sets)]  # noqa: RUF005
        every_critic = tf.ones_like(sets[0].present[:, :, :, 0])
        common = [*state, tf.eye(self._size)] if self._identity else state
        return self._head(self._body(sets, [every_critic * values for values in common]))


class Critic(snt.Module):
    """All the critics of a team.

    Attributes:
        sets: one for each group, or a single one named `TEAM`.
    """

    def __init__(
        self, spec: TeamSpec, design: CriticDesign, network_factory: NetworkFactory | None = None
    ) -> None:
        super().__init__(name="critic")
        names = [TEAM] if design.sees == TEAM else list(spec.groups)
        self.sets = {name: CriticSet(name, spec, design, network_factory) for name in names}
        self._observed = tuple(spec.groups)
        self._state_normaliser = self._state_memory = None
        # A state has the agents in a fixed order, so actions that lose theirs need a label.
        self._labelled = design.sees == "state" and bool(design.graph_pooling or design.shuffled)
        if design.sees == "state":
            # An observation network learns from the critic alone, so its features stay in view.
            self._observed = tuple(name for name in spec.groups if name in design.encoded_groups)
            self._state_normaliser = Normaliser(spec.state, design.standardise)
            if design.memory_size:
                self._state_memory = CriticMemory(design.memory_size, 1, "state_memory")
        self._memories = {
            name: CriticMemory(
                design.memory_size,
                1 if design.shared_weights else spec.groups[name].size,
                f"memory_of_{name}",
            )
            for name in self._observed
            if design.memory_size
        }

    def update_statistics(self, view: View) -> None:
        """Fits the state's normaliser to a `[batch, time, ...]` view."""
        if self._state_normaliser:
            self._state_normaliser.update(view.state, anybody(view.present))

    def situation(self, features: ByGroup, view: View, policy_memory: ByGroup) -> Situation:
        """Does the work that no action affects.

        Args:
            features: `[batch, time, agent, feature]`.
            view: `[batch, time, ...]`.
            policy_memory: `[batch, agent, size]` from before the first step, if there is any.
        """
        seen = {name: x if name in self._observed else x[..., :0] for name, x in features.items()}
        for name, memory in self._memories.items():
            seen[name] = memory(seen[name], view.first[name], policy_memory[name])
        if self._labelled:
            seen = tree.map_structure(with_identity, seen)
        if not self._state_normaliser:
            return Situation(seen, dict(view.present), [])
        state = flatten(self._state_normaliser(view.state, anybody(view.present))[:, :, None])
        if self._state_memory:
            veterans = tree.map_structure(lambda p, f: p & ~f, view.present, view.first)
            pooled = [tf.reduce_mean(x, axis=1, keepdims=True) for x in tree.flatten(policy_memory)]
            state = self._state_memory(state, ~anybody(veterans)[..., None], tf.concat(pooled, -1))
        return Situation(seen, dict(view.present), [state])

    def __call__(
        self, situation: Situation, actions: ByGroup, shuffle_seed: tf.Tensor | None = None
    ) -> dict[str, tf.Tensor]:
        """Returns each set's `[batch, time, critic, outputs]`, in the units of its value scale.

        Args:
            situation: `[batch, time, ...]`.
            actions: `[batch, time, agent, action.size]` vectors.
            shuffle_seed: int64 `[2]`, to show the critics each group's agents in a random order.
        """
        agents = {
            name: Nodes(
                features=zero_where_not(present, situation.features[name]),
                action=zero_where_not(present, actions[name]),
                present=tf.cast(present, tf.float32)[..., None],
            )
            for name, present in sorted(situation.present.items())
        }
        return {name: x(agents, situation.state, shuffle_seed) for name, x in self.sets.items()}


def anybody(flags: ByGroup) -> tf.Tensor:
    """Returns bool `[batch, time]`: whether any agent's `[batch, time, agent]` flag is set."""
    return tf.reduce_any(tf.concat(tree.flatten(flags), axis=2), axis=2)
