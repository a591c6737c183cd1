"""Policies whose outputs are a utility for each option, so that the greedy action is the best."""

from typing import Any

import sonnet as snt
import tensorflow as tf

from covey.networks import names
from covey.networks.group_policy import PolicyInputs
from covey.networks.layers import AgentLinear
from covey.networks.policy import DecentralisedPolicy
from covey.specs import TeamSpec
from covey.types import ByGroup, View


class UtilityPolicy(DecentralisedPolicy):
    """It carries how far to explore, which so reaches every executor with the weights.

    Attributes:
        epsilon: a scalar, the probability that an agent acts at random.
        temperature: a scalar. Above 0, an agent otherwise samples softmax(Q / temperature).
    """

    stochastic = False

    def __init__(self, spec: TeamSpec, **arguments: Any) -> None:
        super().__init__(spec, **arguments)
        self.epsilon = tf.Variable(1.0, trainable=False, name=names.EPSILON)
        self.temperature = tf.Variable(0.0, trainable=False, name=names.TEMPERATURE)


class CentralUtilities(DecentralisedPolicy):
    """A critic's own. They never act, so replay holds no state of their cores.

    A row that begins in mid-episode starts from a learned reading of the acting policy's.
    """

    @snt.once
    def _initialise(self) -> None:
        self._starts = {
            name: AgentLinear(self.memory_layout.core_width, x.parameter_sets, f"start_{name}")
            for name, x in self.groups.items()
        }

    def inputs(
        self, view: View, memory: ByGroup, actions: ByGroup | None = None
    ) -> dict[str, PolicyInputs]:
        self._initialise()
        found = super().inputs(view, memory, actions)
        for name, inputs in found.items():
            cores = tuple(tf.tanh(self._starts[name](x[:, None]))[:, 0] for x in inputs.cores)
            found[name] = inputs._replace(cores=cores)
        return found
