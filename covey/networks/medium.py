"""Policies that act on what the whole team observes."""

from typing import Any

import sonnet as snt
import tensorflow as tf
import tree

from covey.losses.masks import mean_weights, weighted_sum
from covey.networks.attention import Attention
from covey.networks.attention_critic import AttentionDesign, Encoders
from covey.networks.fault_filter import FaultFilter
from covey.networks.layers import by_group, flatten, joined
from covey.networks.policies import DecentralisedPolicy
from covey.specs import TeamSpec
from covey.types import ByGroup, View

_FAR_OFF = 3  # Times the mean squared size of a batch's standardised observations.


class Medium(snt.Module):
    """Gives each agent its own code and, if it `attends`, what it gathers from the others'."""

    def __init__(self, spec: TeamSpec, design: AttentionDesign, attends: bool) -> None:
        super().__init__(name="medium")
        self._spec = spec
        self._encoders = Encoders(spec, design, "encoders")
        self._attention = Attention(design.width, design.heads) if attends else None

    def __call__(self, features: ByGroup, present: ByGroup) -> ByGroup:
        """Maps `[batch, time, agent, feature]` to codes, given a bool `[batch, time, agent]`."""
        codes = self._encoders(features)
        if self._attention:
            context = self._attention(codes, codes, joined(present)).context
            codes = tf.concat([codes, context], axis=-1)
        return by_group(codes, self._spec)


class MediumPolicy(DecentralisedPolicy):
    """Its memory, where it has filters, is each agent's last accepted observation.

    Attributes:
        medium: stands between the observations and the policies.
        filters: each group's `FaultFilter`, or none. `unroll` takes what has passed them already.
    """

    def __init__(
        self,
        spec: TeamSpec,
        design: AttentionDesign,
        attends: bool,
        filter_tolerance: float | None,
        **arguments: Any,
    ) -> None:
        """`arguments` are those of `DecentralisedPolicy`."""
        self._plans = design, attends, filter_tolerance
        super().__init__(spec, **arguments)

    def build(self) -> None:
        design, attends, tolerance = self._plans
        self.medium = Medium(self.spec, design, attends)
        self.filters = {
            name: FaultFilter(name, group, design.copies(group), tolerance)
            for name, group in self.spec.groups.items()
            if tolerance
        }
        super().build()

    def initial_memory(self, batch: int) -> ByGroup:
        blank = self.spec.blank_view(batch).observation
        return {name: blank[name] for name in self.filters}

    def update_statistics(self, view: View) -> None:
        """Leaves out far-off observations, beside whose spread the sound ones would look alike."""
        usual = {}
        for name, group in self.groups.items():
            present = view.present[name]
            scaled = tree.flatten(group.normaliser(view.observation[name], present))
            size = tf.add_n([tf.reduce_sum(flatten(x) ** 2, axis=-1) for x in scaled])
            usual[name] = present & ~(size > _FAR_OFF * weighted_sum(size, mean_weights(present)))
        super().update_statistics(view._replace(present=usual))

    def filtered(self, view: View, accepted: ByGroup) -> ByGroup:
        """Returns the observations to go by, for a `[batch, ...]` view and the memory."""
        return {
            name: check(
                view.observation[name], view.present[name], view.first[name], accepted[name]
            )
            for name, check in self.filters.items()
        }

    def unroll(self, features: ByGroup, view: View, memory: ByGroup) -> tuple[ByGroup, ByGroup]:
        return super().unroll(self.medium(features, view.present), view, memory)

    def __call__(self, view: View, memory: ByGroup) -> tuple[ByGroup, ByGroup]:
        accepted = self.filtered(view, memory)
        outputs, _ = super().__call__(view._replace(observation=view.observation | accepted), {})
        return outputs, accepted
