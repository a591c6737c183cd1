"""The critics of the on-policy agents. Each serves one group, and gives standardised returns."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import sonnet as snt
import tensorflow as tf

from covey.losses.masks import zero_where_not
from covey.networks.custom import NetworkFactory, custom_network
from covey.networks.layers import AgentLinear, AgentMLP, with_identity
from covey.networks.normalisers import RunningMoments
from covey.specs import TeamSpec
from covey.types import ByGroup, Nest


class Situation(NamedTuple):
    """What critics may read, `[batch, time, agent, ...]` by group. No gradient passes it.

    Attributes:
        knowledge: each agent's features, and its policy's memory if it has one.
        action: as vectors.
        state: scaled and flat, `[batch, time, 1, size]`, or `()`.
    """

    knowledge: ByGroup
    action: ByGroup
    present: ByGroup
    state: Nest


@dataclasses.dataclass(frozen=True, kw_only=True)
class BaselineDesign:
    layers: Sequence[int]
    shared_weights: bool
    identity: bool


class Value(snt.Module):
    """V of what an agent knows, and of the state where there is one.

    Attributes:
        returns: the statistics by which its outputs are standardised.
    """

    def __init__(
        self, group: str, spec: TeamSpec, design: BaselineDesign, factory: NetworkFactory | None
    ) -> None:
        super().__init__(name=f"critic_{group}")
        self._group, self._design = group, design
        copies = 1 if design.shared_weights else spec.groups[group].size
        self.returns = RunningMoments((), "returns")
        custom = custom_network(factory, "critic", group, copies)
        self._torso = custom or AgentMLP(design.layers, copies, "torso", tf.tanh)
        self._head = AgentLinear(1, copies, "head", gain=0)  # So any scale of reward outweighs it.

    def __call__(self, situation: Situation) -> tf.Tensor:
        """Returns `[batch, time, agent]`."""
        own = situation.knowledge[self._group]
        if tf.is_tensor(situation.state):
            own = tf.concat([own, tf.repeat(situation.state, own.shape[2], axis=2)], axis=-1)
        return self._value(self._identified(own), situation.present[self._group])

    def raw(self, values: tf.Tensor) -> tf.Tensor:
        """Brings outputs of any shape to the units of the reward."""
        return self.returns.mean + self.returns.deviation() * values

    def standardised(self, returns: tf.Tensor) -> tf.Tensor:
        """Reverses `raw`."""
        return (returns - self.returns.mean) / self.returns.deviation()

    def _identified(self, inputs: tf.Tensor) -> tf.Tensor:
        told = self._design.identity and self._design.shared_weights and inputs.shape[2] > 1
        return with_identity(inputs) if told else inputs

    def _value(self, inputs: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        return self._head(self._torso(inputs, present))[..., 0]


class ActionValue(Value):
    """Q of what all agents know and do.

    Each agent's knowledge and action become a code. Q reads the agent's own code, and the sum of
    the others' over their number, so its size does not grow with the team.
    """

    def __init__(
        self, group: str, spec: TeamSpec, design: BaselineDesign, factory: NetworkFactory | None
    ) -> None:
        super().__init__(group, spec, design, factory)
        self._others = max(spec.num_agents - 1, 1)
        self._encoders = {
            name: AgentMLP(design.layers[:1], 1 if design.shared_weights else x.size, f"of_{name}")
            for name, x in spec.groups.items()
        }

    def __call__(self, situation: Situation) -> tf.Tensor:
        own, others = self._codes(situation)
        return self._value(tf.concat([own, others], axis=-1), situation.present[self._group])

    def instead(self, situation: Situation, alternatives: tf.Tensor) -> tf.Tensor:
        """Returns `[batch, time, k, agent]`: each agent's Q if it alone acts otherwise.

        `alternatives` are `[batch, time, k, agent, action.size]`.
        """
        _, time, count, agents, _ = alternatives.shape

        def as_steps(values: tf.Tensor) -> tf.Tensor:
            return tf.repeat(values, count, axis=1)

        action = tf.reshape(alternatives, [-1, time * count, *alternatives.shape[3:]])
        own = self._code(self._group, as_steps(situation.knowledge[self._group]), action)
        inputs = tf.concat([own, as_steps(self._codes(situation)[1])], axis=-1)
        values = self._value(inputs, as_steps(situation.present[self._group]))
        return tf.reshape(values, [-1, time, count, agents])

    def _codes(self, situation: Situation) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the group's own codes and the others', both `[batch, time, agent, width]`."""
        codes = {
            name: zero_where_not(
                situation.present[name], self._code(name, x, situation.action[name])
            )
            for name, x in situation.knowledge.items()
        }
        total = tf.add_n([tf.reduce_sum(x, axis=2, keepdims=True) for x in codes.values()])
        return codes[self._group], (total - codes[self._group]) / self._others

    def _code(self, group: str, knowledge: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return self._encoders[group](self._identified(tf.concat([knowledge, action], axis=-1)))
