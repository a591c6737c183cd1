"""Multi-Explore's networks: a policy and two values for each agent and each kind of curiosity."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
import tree

from covey.networks.custom import NetworkFactory, custom_network
from covey.networks.layers import AgentLinear, AgentMLP, flatten, variables_of
from covey.networks.normalisers import Normaliser
from covey.networks.policies import DecentralisedPolicy
from covey.specs import GroupSpec, TeamSpec
from covey.types import ByGroup, View


class _Heads(snt.Module):
    """One group's heads, each with a hidden layer."""

    def __init__(self, name: str, group: GroupSpec, copies: int, heads: int, width: int) -> None:
        super().__init__(name=f"heads_{name}")
        self._shape = group.size, heads, group.action.size
        self._by_head = copies * heads, width
        self._hidden = AgentLinear(heads * width, copies, "hidden")
        self._logits = AgentLinear(group.action.size, copies * heads, "logits", gain=0.1)

    def __call__(self, trunk: tf.Tensor) -> tf.Tensor:
        """Maps `[batch, time, agent, feature]` to `[batch, time, agent, head, action.size]`."""
        hidden = tf.reshape(tf.nn.relu(self._hidden(trunk)), [-1, 1, *self._by_head])
        return tf.reshape(self._logits(hidden), [-1, trunk.shape[1], *self._shape])


class MultiHeadPolicy(DecentralisedPolicy):
    """Its outputs are `[..., agent, head, action.size]` logits. Without noise it plays `best_head`.

    Attributes:
        heads: each group's heads, which share that group's torso.
        head_probabilities: `[head]`, how executors draw the team's head for an episode.
        best_head: an int32 scalar.
    """

    def __init__(self, spec: TeamSpec, heads: int, head_width: int, **arguments: Any) -> None:
        """`arguments` are those of `DecentralisedPolicy`."""
        self._plans = heads, head_width, arguments["shared_weights"]
        super().__init__(spec, **arguments)

    def build(self) -> None:
        count, width, shared = self._plans
        self.heads = {
            name: _Heads(name, group, 1 if shared else group.size, count, width)
            for name, group in self.spec.groups.items()
        }
        even = tf.fill([count], 1 / count)
        self.head_probabilities = tf.Variable(even, trainable=False, name="head_probabilities")
        self.best_head = tf.Variable(0, trainable=False, name="best_head")
        super().build()

    def unroll(self, features: ByGroup, view: View, memory: ByGroup) -> tuple[ByGroup, ByGroup]:
        trunks = {x: group.hidden(features[x], view.present[x]) for x, group in self.groups.items()}
        return {name: self.heads[name](trunk) for name, trunk in trunks.items()}, {}

    def greedy(self, view: View, outputs: ByGroup) -> ByGroup:
        best = {name: tf.gather(logits, self.best_head, axis=2) for name, logits in outputs.items()}
        return super().greedy(view, best)


class _Branches(snt.Module):
    """A small network for each of a group's agents and each branch."""

    def __init__(self, name: str, group: GroupSpec, branches: int, layers: Sequence[int]) -> None:
        super().__init__(name=f"branches_{name}")
        self._shape, copies = (group.size, branches), group.size * branches
        # The first layer is split, so that its larger part is one matrix product for all.
        self._from_state = AgentLinear(copies * layers[0], 1, "from_state")
        self._from_actions = AgentLinear(layers[0], copies, "from_actions")
        self._rest = AgentMLP(layers[1:], copies, "rest")
        self._values = AgentLinear(group.action.size, copies, "values", gain=0.1)

    def __call__(self, code: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
        """Returns `[batch, 1, agent, branch, action.size]`.

        Args:
            code: `[batch, 1, 1, feature]`.
            others: `[batch, 1, agent, branch, all actions]`.
        """
        hidden = self._from_actions(
            tf.reshape(others, [-1, 1, np.prod(self._shape), others.shape[-1]])
        )
        hidden += tf.reshape(self._from_state(code), [-1, *hidden.shape[1:]])
        values = self._values(self._rest(tf.nn.relu(hidden)))
        return tf.reshape(values, [-1, 1, *self._shape, values.shape[-1]])


class BranchCritic(snt.Module):
    """Each agent has an extrinsic branch for each head, then an intrinsic one for each kind.

    Attributes:
        normaliser: scales the state.
        encoder: turns it into the code that all branches share.
        num_branches: of all agents together.
    """

    def __init__(
        self,
        spec: TeamSpec,
        *,
        heads: int,
        kinds: int,
        state_layers: Sequence[int],
        layers: Sequence[int],
        standardise: bool,
        network_factory: NetworkFactory | None,
    ) -> None:
        super().__init__(name="critic")
        self._heads, self._kinds = heads, kinds
        self.num_branches = spec.num_agents * (heads + kinds)
        self.normaliser = Normaliser(spec.state, standardise)
        custom = custom_network(network_factory, "state", "team", 1)
        self.encoder = custom or AgentMLP(state_layers, 1, "state_encoder")
        self._custom = bool(custom)
        groups = spec.groups.items()
        self._branches = {x: _Branches(x, group, heads + kinds, layers) for x, group in groups}
        widths = [group.action.size for _, group in groups for _ in group.agents]
        others = 1 - np.repeat(np.eye(spec.num_agents, dtype=np.float32), widths, axis=1)
        parts = np.split(others[:, None], np.cumsum([group.size for _, group in groups])[:-1])
        self._others = dict(zip(spec.groups, parts, strict=True))

    def __call__(self, view: View, actions: ByGroup) -> tuple[ByGroup, ByGroup]:
        """Returns E, `[batch, 1, agent, head, action.size]`, and I, with `kind` for `head`.

        Args:
            view: `[batch, 1, ...]`.
            actions: one-hot `[batch, 1, agent, head, action.size]`, as each head's team acts.
        """
        real = anyone_present(view)
        state = self.normaliser(view.state, real)[:, :, None]
        code = self.encoder(state if self._custom else flatten(state), real[:, :, None])
        taken = {x: tf.where(view.present[x][..., None, None], a, 0.0) for x, a in actions.items()}
        by_head = [flatten(tf.transpose(taken[name], [0, 1, 3, 2, 4])) for name in self._branches]
        joint = tf.concat(by_head, axis=-1)
        joint = tf.concat([joint, joint[:, :, : self._kinds]], axis=2)[:, :, None]
        values = {x: each(code, joint * self._others[x]) for x, each in self._branches.items()}
        extrinsic = {name: x[:, :, :, : self._heads] for name, x in values.items()}
        return extrinsic, {name: x[:, :, :, self._heads :] for name, x in values.items()}


def anyone_present(view: View) -> tf.Tensor:
    """Returns bool `[batch, time]`: where the state of a `[batch, time, ...]` view is real."""
    return tf.reduce_any(tf.concat(list(view.present.values()), axis=2), axis=2)


class MultiHeadActorCritic:
    """Creates the critic's variables.

    Attributes:
        variables: the policy's and the critic's.
    """

    def __init__(self, policy: MultiHeadPolicy, critic: BranchCritic) -> None:
        self.policy, self.critic = policy, critic
        view = tree.map_structure(tf.constant, policy.spec.blank_view(1, 1))
        critic(view, policy.unroll(policy.features(view), view, {})[0])
        self.variables = [*policy.variables, *variables_of(critic)]
