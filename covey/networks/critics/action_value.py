"""Action-value critics, put together from what they see, a memory, a body and a head."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import sonnet as snt
import tensorflow as tf
import tree

from covey.losses.masks import zero_where_not
from covey.networks import names
from covey.networks.critics import nodes
from covey.networks.critics.base import Critic, CriticInputs, anybody
from covey.networks.critics.bodies import FlatBody
from covey.networks.critics.mixers import Choices, Mixer
from covey.networks.critics.nodes import TEAM, Nodes
from covey.networks.critics.value_scale import ValueScale
from covey.networks.custom import NetworkFactory, custom_network
from covey.networks.images import state_network
from covey.networks.layers import Activation, AgentLinear, AgentMLP, flatten, with_identity
from covey.networks.policy import DecentralisedPolicy
from covey.networks.recurrent import AgentGRU
from covey.specs import TeamSpec
from covey.types import ByGroup, View

# Takes the layers, the number of parameter sets, and the number of sets of nodes.
BodyFactory = Callable[[Sequence[int], int, int], snt.Module]


class CriticMemory(snt.Module):
    """A critic's own recurrent summary of one stream of inputs.

    Executors run no critic, so replay holds no state for it. A sequence that begins in the middle
    of an episode starts from a learned reading of the policy's stored memory.
    """

    def __init__(self, size: int, parameter_sets: int, name: str) -> None:
        super().__init__(name=name)
        self._start = AgentLinear(size, parameter_sets, "start")
        self._embedding = AgentMLP([size], parameter_sets, "embedding")
        self._core = AgentGRU(size, parameter_sets, "core")

    def __call__(self, inputs: tf.Tensor, first: tf.Tensor, policy_memory: tf.Tensor) -> tf.Tensor:
        """Appends the memory to `[batch, time, agent, feature]` inputs.

        `first` is bool `[batch, time, agent]`, and `policy_memory` is `[batch, agent, size]`.
        """
        start = tf.tanh(self._start(policy_memory[:, None]))[:, 0]
        return tf.concat([inputs, self._core(self._embedding(inputs), first, start)], axis=-1)


class CriticSet(snt.Module):
    """The critics of one group's agents, or the team's one critic. Without a `body`, MLPs."""

    def __init__(
        self,
        name: str,
        spec: TeamSpec,
        *,
        sees: str,
        layers: Sequence[int],
        neighbours: Mapping[str, Sequence[str]] | None = None,
        body: BodyFactory | None = None,
        labelled: bool = False,
        activation: Activation = tf.nn.relu,
        outputs: int = 1,
        per_option: bool = False,
        shared_weights: bool = True,
        identity: bool = True,
        network_factory: NetworkFactory | None = None,
    ) -> None:
        """With `labelled`, a `body` is told each agent's place in its group.

        `per_option` critics give a value for each of their agent's options, and read none.
        """
        super().__init__(name=names.of_group(name))
        self._group = None if sees == TEAM else name
        self._size = spec.groups[name].size if self._group else 1
        sets = spec.groups[name].parameter_sets(shared_weights) if self._group else 1
        self._identity = (identity or sees == "state") and sets < self._size
        self._tables = {}
        if sees not in (TEAM, "decentralised"):
            self._tables = nodes.neighbour_tables(spec, name, neighbours)
        network = custom_network(network_factory, "critic", name, sets)
        self._labelled = bool(labelled and body and not network)
        if body and not network:
            num_sets = 1 + len(self._tables) if self._group else len(spec.groups)
            self._body = body(layers, sets, num_sets)
        else:
            self._body = FlatBody(
                network or AgentMLP(layers, sets, "mlp", activation), not self._group
            )
        discrete = spec.groups[name].action.discrete if per_option and self._group else None
        self._options = discrete.size if discrete else 0
        self._head = AgentLinear(self._options or outputs, sets, "head", gain=0.1)

    def __call__(
        self, agents: Mapping[str, Nodes], state: list[tf.Tensor], shuffle_seed: tf.Tensor | None
    ) -> tf.Tensor:
        """Returns `[batch, time, critic, outputs]`.

        Args:
            agents: `[batch, time, agent, ...]` by group.
            state: may hold the global state's `[batch, time, 1, feature]`.
            shuffle_seed: int64 `[2]`.
        """
        if self._labelled:
            agents = {name: nodes.labelled(x) for name, x in agents.items()}
        if self._group:
            own = agents[self._group]
            if self._options:
                numbers, choices = tf.split(own.action, [-1, self._options], axis=-1)
                own = own._replace(action=tf.concat([numbers, tf.zeros_like(choices)], axis=-1))
            sets = [nodes.only_itself(own)]
            sets += [nodes.others(agents[x], table) for x, table in self._tables.items()]
        else:
            sets = [nodes.whole_group(group) for group in agents.values()]
        if shuffle_seed is not None:
            sets = [nodes.shuffled(x, shuffle_seed + [k, 0]) for k, x in enumerate(sets)]  # noqa: RUF005

        every_critic = tf.ones_like(sets[0].present[:, :, :, 0])
        common = [*state, tf.eye(self._size)] if self._identity else state
        return self._head(self._body(sets, [every_critic * values for values in common]))


class ActionValueCritic(Critic):
    """All the critics of a team. docs/agents/mad4pg.md explains the choices.

    Attributes:
        sets: one for each group, or a single one named `TEAM`.
        scales: the units of the values, for each group or for `TEAM`.
        count: how many estimates it makes of each value, 2 with twins and else 1.
    """

    def __init__(
        self,
        spec: TeamSpec,
        *,
        sees: str,
        body: BodyFactory | None = None,
        shuffled: bool = False,
        memory_size: int = 0,
        encoded_groups: Collection[str] = (),
        shared_weights: bool = True,
        bounds: tuple[float, float] | None = None,
        twin: bool = False,
        make_mixer: Callable[[], Mixer] | None = None,
        **arguments: Any,
    ) -> None:
        """`encoded_groups` have an observation network. `arguments` go to every `CriticSet`.

        A `twin` has weights of its own, but for what `prepared` does. With `make_mixer`, the sets
        give utilities, and a mixer gives the team's value.
        """
        super().__init__(name=names.CRITIC)
        arguments |= {"sees": sees, "body": body, "shared_weights": shared_weights}
        owners = [TEAM] if sees == TEAM else spec.groups

        def estimator() -> tuple[dict[str, CriticSet], Mixer | None]:
            sets = {name: CriticSet(name, spec, **arguments) for name in owners}
            return sets, make_mixer() if make_mixer else None

        self._estimators, self.count = [estimator()], 1 + twin
        if twin:
            with tf.name_scope("twin"):
                self._estimators.append(estimator())
        self.sets, self._mixes, self.scales = self._estimators[0][0], bool(make_mixer), {}
        for name in [TEAM] if make_mixer else owners:
            with tf.name_scope(names.of_group(name)):
                self.scales[name] = ValueScale(bounds)
        self._reads_state = sees == "state"
        self._state_encoder = None if make_mixer else state_network(None, spec)
        # A state has the agents in a fixed order, so actions that lose theirs need a label.
        self._labelled = self._reads_state and bool(body or shuffled)
        # An observation network learns from the critic alone, so its features stay in view.
        self._observed = [x for x in spec.groups if x in encoded_groups or not self._reads_state]
        self._memories, self._state_memory = {}, None
        if memory_size:
            for name in self._observed:
                sets = spec.groups[name].parameter_sets(shared_weights)
                with tf.name_scope(names.of_group(name)):
                    self._memories[name] = CriticMemory(memory_size, sets, "memory")
            if self._reads_state:
                self._state_memory = CriticMemory(memory_size, 1, "state_memory")

    def prepared(self, inputs: CriticInputs, view: View, policy_memory: ByGroup) -> CriticInputs:
        features = {k: x if k in self._observed else x[..., :0] for k, x in inputs.features.items()}
        for name, memory in self._memories.items():
            features[name] = memory(features[name], view.first[name], policy_memory[name])
        if self._labelled:
            features = tree.map_structure(with_identity, features)

        state = (self._state_encoder or flatten)(inputs.state) if self._reads_state else ()
        if self._state_memory:
            veterans = tree.map_structure(lambda p, f: p & ~f, view.present, view.first)
            pooled = [tf.reduce_mean(x, axis=1, keepdims=True) for x in tree.flatten(policy_memory)]
            state = self._state_memory(state, ~anybody(veterans)[..., None], tf.concat(pooled, -1))
        return CriticInputs(features, inputs.present, inputs.state if self._mixes else state)

    def build(
        self, policy: DecentralisedPolicy, view: View, inputs: CriticInputs, actions: ByGroup
    ) -> None:
        for index in range(self.count):
            self(inputs, actions, index=index)

    def __call__(
        self,
        inputs: CriticInputs,
        actions: ByGroup,
        shuffle_seed: tf.Tensor | None = None,
        index: int = 0,
    ) -> dict[str, tf.Tensor]:
        """Returns `[batch, time, critic, outputs]` for each of the `scales`, in its units.

        Args:
            inputs: `[batch, time, ...]`, from `prepared`.
            actions: `[batch, time, agent, action.size]` vectors.
            shuffle_seed: int64 `[2]`, to show the critics each group's agents in a random order.
            index: 1 asks the twin.
        """
        agents = {
            name: Nodes(
                features=zero_where_not(present, inputs.features[name]),
                action=zero_where_not(present, actions[name]),
                present=tf.cast(present, tf.float32)[..., None],
            )
            for name, present in sorted(inputs.present.items())
        }
        sets, mixer = self._estimators[index]
        state = [] if mixer else tree.flatten(inputs.state)
        values = {name: critics(agents, state, shuffle_seed) for name, critics in sets.items()}
        if not mixer:
            return values
        utilities = {k: zero_where_not(inputs.present[k], x[..., 0]) for k, x in values.items()}
        return {TEAM: mixer(inputs, Choices(actions, utilities, utilities))[TEAM][..., None]}
