"""Makes the parts of MAAC with an attention medium from its settings."""

from typing import Any

from covey.agents.builders.base import policy_arguments
from covey.agents.builders.maac import MAACBuilder
from covey.environments.profile import Profile
from covey.errors import UsageError
from covey.executors.base import Executor
from covey.executors.maac.filtering import FilteringExecutor, blank_extras
from covey.networks.layers import leaky_relu
from covey.networks.maac.medium import MediumPolicy
from covey.replay.adders import blank_entropy, blank_rows
from covey.specs import ArraySpec, TeamSpec
from covey.trainers.maac.config import MediumConfig
from covey.trainers.maac.medium import MediumTrainer
from covey.types import Experience


class MediumBuilder(MAACBuilder[MediumConfig]):
    """A user's "policy" network reads the medium's embeddings, and not observations."""

    _trainer_type = MediumTrainer

    def resolve(self, profile: Profile, steps: int) -> MediumConfig:
        for group in profile.spec.groups.values():
            plain = (
                isinstance(group.observation, ArraySpec) and group.observation.dtype == "float32"
            )
            if self.config.fault_filter and not plain:
                raise UsageError(
                    f"fault_filter needs observations that are one Box of numbers, and agent "
                    f"{group.agents[0]!r} has another kind. Flatten them, or turn the filter off."
                )
        return super().resolve(profile, steps)

    def make_policy(self, spec: TeamSpec) -> MediumPolicy:
        config = self.config
        return MediumPolicy(
            spec,
            width=config.attention_width,
            heads=config.attention_heads if config.medium == "attention" else None,
            filter_tolerance=config.filter_tolerance if config.fault_filter else None,
            activation=leaky_relu,
            **policy_arguments(self),
        )

    def blank_row(self, spec: TeamSpec) -> Experience:
        filtering = blank_extras(spec) if self.config.fault_filter else {}
        return blank_rows(spec, 1, blank_entropy(spec) | filtering)

    def make_executor(self, spec: TeamSpec, *arguments: Any) -> Executor:
        if not self.config.fault_filter:
            return super().make_executor(spec, *arguments)
        policy, warm_up = self.make_policy(spec), self.config.filter_warm_up
        return FilteringExecutor(policy, *arguments, warm_up=warm_up)
