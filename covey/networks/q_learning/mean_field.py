"""Utilities that read the mean of the neighbours' previous actions.

Yang et al., "Mean Field Multi-Agent Reinforcement Learning".
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tree

from covey.errors import UsageError, unknown_name
from covey.losses.masks import zero_where_not
from covey.networks.group_policy import PolicyInputs
from covey.networks.layers import flatten
from covey.networks.q_learning.utilities import UtilityPolicy
from covey.specs import GroupSpec, TeamSpec
from covey.types import ByGroup, Nest, View


@dataclasses.dataclass(frozen=True)
class Neighbourhood:
    """Which others of its group are an agent's neighbours. By default, all of them are.

    Attributes:
        listed: if it is not empty, only those that it lists for the agent, by their ids.
        position: the places of an agent's coordinates in its flattened observation.
        radius: with `position`, only those within this distance.
    """

    listed: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    position: Sequence[int] = ()
    radius: float = 0.0

    def require_fit(self, spec: TeamSpec) -> None:
        group_of = {agent: name for name, x in spec.groups.items() for agent in x.agents}
        for agent, others in self.listed.items():
            for named in (agent, *others):
                if named not in group_of:
                    raise unknown_name("agent in neighbours:", named, group_of)
                if group_of[named] != group_of[agent]:
                    raise UsageError(
                        f"{named!r} cannot be a neighbour of {agent!r}: a mean action is of one "
                        "group. If their spaces are alike, join them under [groups]."
                    )
        for name, group in spec.groups.items():
            size = sum(math.prod(x.shape) for x in tree.flatten(group.observation))
            if max(self.position, default=-1) >= size:
                raise UsageError(
                    f"position names place {max(self.position)}, and the observation of group "
                    f"{name!r} has places 0 to {size - 1}."
                )

    def mean_action(self, group: GroupSpec, inputs: PolicyInputs) -> tf.Tensor:
        """Returns `[batch, time, agent, action.size]`, zero where no neighbour has yet acted."""
        has_acted = inputs.present & ~inputs.first
        actions = zero_where_not(has_acted, inputs.previous_action)
        counted = tf.concat([actions, tf.cast(has_acted[..., None], tf.float32)], axis=-1)
        if self.listed or self.position:
            sums = self._adjacency(group, inputs.observation) @ counted
        else:  # Linear in the number of agents.
            sums = tf.reduce_sum(counted, axis=2, keepdims=True) - counted
        return sums[..., :-1] / tf.maximum(sums[..., -1:], 1.0)

    def _adjacency(self, group: GroupSpec, observation: Nest) -> tf.Tensor:
        """Returns 0 or 1, `[..., agent, other]`, for a nest of `[batch, time, agent, ...]`."""
        allowed = ~np.eye(group.size, dtype=bool)
        if self.listed:
            allowed &= [np.isin(group.agents, self.listed.get(x, ())) for x in group.agents]
        if not self.position:
            return tf.constant(allowed, tf.float32)
        parts = [tf.cast(flatten(x), tf.float32) for x in tree.flatten(observation)]
        place = tf.gather(tf.concat(parts, axis=-1), list(self.position), axis=-1)
        squared = tf.reduce_sum(tf.square(place[:, :, :, None] - place[:, :, None]), axis=-1)
        return tf.cast((squared <= self.radius**2) & allowed, tf.float32)


class MeanFieldPolicy(UtilityPolicy):
    """Every agent's previous action is in its memory, from where its neighbours read it."""

    def __init__(
        self,
        spec: TeamSpec,
        neighbourhood: Neighbourhood,
        *,
        own_action: bool,
        **arguments: Any,
    ) -> None:
        """With `own_action`, an agent also reads its own previous action."""
        self._neighbourhood, self._own_action = neighbourhood, own_action
        super().__init__(spec, **arguments)

    def inputs(
        self, view: View, memory: ByGroup, actions: ByGroup | None = None
    ) -> dict[str, PolicyInputs]:
        found = {}
        for name, inputs in super().inputs(view, memory, actions).items():
            own = inputs.previous_action if self._own_action else ()
            mean = self._neighbourhood.mean_action(self.spec.groups[name], inputs)
            found[name] = inputs._replace(previous_action=own, mean_action=mean)
        return found
