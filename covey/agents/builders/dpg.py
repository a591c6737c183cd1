"""Makes the parts of a deterministic policy gradient agent from its settings."""

import functools
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from covey.agents.builders.base import network_arguments, policy_arguments
from covey.agents.builders.off_policy import OffPolicyBuilder
from covey.agents.builders.refusals import require_actions
from covey.agents.registry import CONTINUOUS, DISCRETE
from covey.environments.profile import Profile
from covey.errors import UsageError, unknown_name
from covey.executors.base import Executor
from covey.executors.noise import NoisyExecutor
from covey.networks.actor_critic import ActorCritic
from covey.networks.critics.action_value import ActionValueCritic
from covey.networks.critics.bodies import GraphBody
from covey.networks.critics.nodes import TEAM
from covey.networks.layers import normalised_relu
from covey.networks.names import CRITIC
from covey.networks.policy import DecentralisedPolicy
from covey.settings import fill
from covey.specs import TeamSpec
from covey.trainers.dpg.config import DPGConfig
from covey.trainers.dpg.trainer import DPGTrainer, Networks
from covey.types import Nest


class DPGBuilder(OffPolicyBuilder[DPGConfig]):
    """Its `network_factory` is asked for the roles "observation", "policy" and "critic"."""

    @property
    def needs_state(self) -> bool:
        return self.config.critic == "state"

    @property
    def has_team_critic(self) -> bool:
        return self.config.critic == TEAM

    def resolve(self, profile: Profile, steps: int) -> DPGConfig:
        require_actions(profile, CONTINUOUS, DISCRETE)
        critic = TEAM if profile.cooperative else "centralised"
        config = fill(self.config, profile.cooperation, critic=critic)
        # One agent's reward would tell it from the others, which a graph critic cannot.
        if profile.interchangeable and (config.critic, config.team_reward) == (TEAM, "mean"):
            config = fill(config, "the agents are interchangeable", critic_body="graph")
        config = fill(config, "the agents may have different roles", critic_body="mlp")
        if config.critic_body == "graph":
            config = fill(config, "for a graph", critic_layers=(64, 64), learning_rate_decay=0.5)
        config = fill(config, "for an MLP", critic_layers=(128, 128), learning_rate_decay=1.0)
        _require_known_agents(config, profile.spec)
        return self._with_replay_chosen(config, profile, steps)

    def settings_of_role(self, role: str) -> tuple[str, ...]:
        names, config = super().settings_of_role(role), self.config
        if role != "critic":
            return names
        # "mlp" is true of a user's critic. Beside a state, "graph" also labels the actions.
        body = (
            ("critic_body",) if config.critic_body == "graph" and config.critic != "state" else ()
        )
        return (*names, *body, "pooling", "graph_shrink")

    def make_policy(self, spec: TeamSpec) -> DecentralisedPolicy:
        return DecentralisedPolicy(spec, memory=self.memory_layout, **policy_arguments(self))

    def make_networks(self, spec: TeamSpec) -> Networks:
        config, policy = self.config, self.make_policy(spec)
        graph = functools.partial(GraphBody, pooling=config.pooling, shrink=config.graph_shrink)
        critic = ActionValueCritic(
            spec,
            sees=config.critic,
            layers=config.critic_layers,
            neighbours={k: [*map(str, ids)] for k, ids in config.neighbours.items()} or None,
            body=graph if config.critic_body == "graph" else None,
            activation=normalised_relu if config.critic_layer_norm else tf.nn.relu,
            shuffled=config.shuffle_agents,
            outputs=config.atoms,
            bounds=config.value_bounds,
            memory_size=config.core_width,
            encoded_groups=[name for name, x in policy.groups.items() if x.encoder],
            **network_arguments(self),
        )
        return ActorCritic(
            policy, {CRITIC: critic}, config.standardise_observations, bool(config.horizon)
        )

    def make_executor(self, spec: TeamSpec, *arguments: Any) -> Executor:
        return NoisyExecutor(
            self.make_policy(spec),
            *arguments,
            action_noise=self.config.action_noise,
            parameter_noise=self.config.parameter_noise,
        )

    def make_trainer(self, spec: TeamSpec, dataset: Iterator[Nest], seed: int) -> DPGTrainer:
        online, target = self.make_networks(spec), self.make_networks(spec)
        return DPGTrainer(online, target, self.config, dataset, seed)

    def _steps_in_batch(self, spec: TeamSpec, time: int) -> int:
        # For the same work, more updates on smaller batches learn more. A large team's step is
        # dear, and holds many samples for its policy. The steps of a sequence are much alike.
        steps = 128 if spec.num_agents <= 8 else 64 if spec.num_agents <= 32 else 32
        return steps if time == 1 else 4 * steps


def _require_known_agents(config: DPGConfig, spec: TeamSpec) -> None:
    agents = [agent for group in spec.groups.values() for agent in group.agents]
    named = [(agent, "neighbours") for k, ids in config.neighbours.items() for agent in (k, *ids)]
    if config.team_reward != "mean":
        if config.critic != TEAM:
            raise UsageError(f"team_reward needs critic = team, and the critic is {config.critic}.")
        named.append((config.team_reward, "team_reward"))
    for agent, setting in named:
        if str(agent) not in agents:
            raise unknown_name(f"agent in {setting}:", str(agent), agents)
