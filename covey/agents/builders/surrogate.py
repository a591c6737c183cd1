"""The factories and automatic choices that MAT shares with the policy-gradient agents."""

import functools
from collections.abc import Mapping
from typing import Any, TypeVar

import tensorflow as tf

from covey.agents.builders.base import needing_actions, network_arguments, with_discount_for_goals
from covey.agents.builders.limits import with_limits_checked
from covey.agents.builders.on_policy import OnPolicyBuilder, is_short_sighted
from covey.environments.profile import Profile
from covey.needs import Needs
from covey.networks.critics.baselines import Value
from covey.networks.heads import HeadFactory, stochastic_head
from covey.networks.names import CRITIC
from covey.settings import fill
from covey.specs import TeamSpec
from covey.trainers.policy_gradient.config import SurrogateConfig

C = TypeVar("C", bound=SurrogateConfig)


class SurrogateBuilder(OnPolicyBuilder[C]):
    """Its agents serve every kind of action."""

    @property
    def _max_lag(self) -> int:
        return self.config.max_lag

    def unused_settings(self, spec: TeamSpec) -> Needs:
        own = needing_actions(spec, ["initial_deviation", "min_deviation"], [])
        return super().unused_settings(spec) | own

    def _with_surrogate_chosen(self, config: C, profile: Profile, steps: int) -> C:
        config = with_discount_for_goals(with_limits_checked(config, profile, steps), profile)
        config = self._with_rollouts_chosen(config, profile, steps)
        if all(x.action.discrete for x in profile.spec.groups.values()):
            if profile.spec.turns and profile.constant_sum:
                reason = "self-play must also meet the positions that follow a mistake"
                config = fill(config, reason, entropy_weight=0.2)
            config = fill(config, "it keeps discrete choices open", entropy_weight=0.05)
        # A Gaussian's entropy has no bound.
        config = fill(config, "a bonus would drive actions to their edges", entropy_weight=0.0)
        if profile.constant_sum and profile.perfect_information:
            reason = "the next position says more of a move than the end of a noisy game"
            config = fill(config, reason, gae_lambda=0.4)
        mix = 0.7 if is_short_sighted(config) else 0.9
        return fill(config, "to suit how far ahead values look", gae_lambda=mix)

    def _head(self) -> HeadFactory:
        first, least = self.config.initial_deviation, self.config.min_deviation
        return functools.partial(stochastic_head, stddev=first, min_stddev=least)

    def _values(
        self, spec: TeamSpec, kind: type[Value], owners: Mapping[str, Any]
    ) -> dict[str, Value]:
        """`owners` has each critic's group by its name, or None for the team's."""
        layers, arguments = self.config.critic_layers, network_arguments(self)
        with tf.name_scope(CRITIC):
            return {k: kind(x, spec, layers=layers, **arguments) for k, x in owners.items()}
