"""Soft actor-critic's V, as a second head on the policy's torso."""

import tensorflow as tf
import tree

from covey.networks import names
from covey.networks.critics.base import Critic, CriticInputs, clock_of, with_clock
from covey.networks.layers import AgentLinear
from covey.networks.policy import DecentralisedPolicy
from covey.types import ByGroup, View

VALUE = "value"


class ValueHeads(Critic):
    """Executors and snapshots do without them.

    Attributes:
        heads: by group.
    """

    def __init__(self, policy: DecentralisedPolicy) -> None:
        super().__init__(name=VALUE)
        self.heads = {
            name: AgentLinear(1, group.parameter_sets, names.of_group(name), gain=0.1)
            for name, group in policy.groups.items()
        }

    def build(
        self, policy: DecentralisedPolicy, view: View, inputs: CriticInputs, actions: ByGroup
    ) -> None:
        self(policy, policy.features(view), view)

    def __call__(
        self, policy: DecentralisedPolicy, features: ByGroup, view: View
    ) -> dict[str, tf.Tensor]:
        """Returns `[batch, time, agent]` for a `[batch, time, ...]` view and its features."""
        values, clocks = {}, tree.flatten(clock_of(view))
        for name, inputs in policy.inputs(view, {}).items():
            hidden = policy.groups[name].hidden(features[name], inputs)
            # The head is linear, and each feature's worth may grow with the time that is left.
            timed = [with_clock(clock * hidden, clock) for clock in clocks]
            values[name] = self.heads[name](tf.concat([hidden, *timed], axis=-1))[..., 0]
        return values
