"""Makes the parts of a deterministic policy gradient agent from its settings."""

from collections.abc import Iterator
from typing import Any

from covey.agents.builders.action_value import ActionValueBuilder
from covey.agents.builders.base import has_long_episodes, needing_actions
from covey.environments.profile import Profile
from covey.executors.base import Executor
from covey.executors.noise import NoisyExecutor
from covey.needs import Needs
from covey.settings import fill
from covey.specs import BoxAction, TeamSpec
from covey.trainers.dpg.config import DPGConfig
from covey.trainers.dpg.trainer import DPGTrainer
from covey.types import Nest


class DPGBuilder(ActionValueBuilder[DPGConfig]):
    """Its `network_factory` is asked for the roles "observation", "policy" and "critic"."""

    def make_executor(self, spec: TeamSpec, *arguments: Any) -> Executor:
        return NoisyExecutor(
            self.make_policy(spec),
            *arguments,
            action_noise=self.config.action_noise,
            min_noise_share=self.config.min_noise_share,
            parameter_noise=self.config.parameter_noise,
        ).count_costs(self.limits)

    def make_trainer(self, spec: TeamSpec, dataset: Iterator[Nest], seed: int) -> DPGTrainer:
        online, target = self.make_networks(spec), self.make_networks(spec)
        return DPGTrainer(online, target, self.config, dataset, seed)

    def unused_settings(self, spec: TeamSpec) -> Needs:
        noise = ["action_noise", "min_noise_share", "target_noise", "target_noise_clip"]
        own = needing_actions(spec, noise, ["loss_noise", "straight_through"])
        return super().unused_settings(spec) | own

    def _with_own_chosen(self, config: DPGConfig, profile: Profile) -> DPGConfig:
        if self.network_factory:
            config = fill(config, "the critic may be your own", twin_critics=False)
        config = _with_twins_chosen(_with_noise_chosen(config), profile)
        return _with_penalty_chosen(config, profile.spec)

    def _critic_arguments(self, spec: TeamSpec) -> dict[str, Any]:
        return {"outputs": self.config.atoms, "bounds": self.config.value_bounds}


def _with_noise_chosen(config: DPGConfig) -> DPGConfig:
    if config.action_noise is not None:
        return fill(config, "action_noise was given", min_noise_share=1.0)
    reason = "some episodes explore widely, and others finely"
    return fill(config, reason, action_noise=1.0, min_noise_share=0.1)


def _continuous(spec: TeamSpec) -> bool:
    return all(isinstance(x.action, BoxAction) for x in spec.groups.values())


def _with_twins_chosen(config: DPGConfig, profile: Profile) -> DPGConfig:
    if _continuous(profile.spec) and has_long_episodes(profile):
        return fill(config, "overestimates build up over a long episode", twin_critics=True)
    return fill(config, "a twin pays only in long, continuous tasks", twin_critics=False)


def _with_penalty_chosen(config: DPGConfig, spec: TeamSpec) -> DPGConfig:
    if _continuous(spec) and config.output_penalty is None:
        # Without the slack, a message could never grow loud enough to be worth hearing. Only the
        # pull on the mean reaches an action that rests within the slack.
        reason = "to pull back an action that has no effect where it is"
        config = fill(config, reason, output_penalty=3e-3, output_slack=0.5, mean_penalty=0.01)
    return fill(
        config,
        "to keep outputs from saturating",
        output_penalty=1e-4,
        output_slack=0.0,
        mean_penalty=0.0,
    )
