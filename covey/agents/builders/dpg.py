"""Makes the parts of a deterministic policy gradient agent from its settings."""

import functools
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from covey.agents.builders.base import critic_arguments, network_arguments, policy_arguments
from covey.agents.builders.off_policy import OffPolicyBuilder
from covey.agents.builders.refusals import require_actions
from covey.agents.registry import EVERY_KIND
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
from covey.specs import BoxAction, TeamSpec
from covey.trainers.dpg.config import GRAPH_SETTINGS, DPGConfig
from covey.trainers.dpg.trainer import DPGTrainer, Networks
from covey.types import Nest

_LARGEST_SMALL_TEAM = 8


class DPGBuilder(OffPolicyBuilder[DPGConfig]):
    """Its `network_factory` is asked for the roles "observation", "policy" and "critic"."""

    _usual_call = 32

    @property
    def needs_state(self) -> bool:
        return self.config.critic == "state"

    @property
    def has_team_critic(self) -> bool:
        return self.config.critic == TEAM

    def resolve(self, profile: Profile, steps: int) -> DPGConfig:
        require_actions(profile, *EVERY_KIND)
        critic = TEAM if profile.cooperative else "centralised"
        config = fill(self.config, profile.cooperation, critic=critic)
        config = _with_noise_chosen(_with_body_chosen(config, profile))
        config = _with_penalty_chosen(config, profile.spec)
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
        return (*names, *body, "critic_layer_norm", *GRAPH_SETTINGS)

    def make_policy(self, spec: TeamSpec) -> DecentralisedPolicy:
        return DecentralisedPolicy(spec, memory=self.memory_layout, **policy_arguments(self))

    def make_networks(self, spec: TeamSpec) -> Networks:
        config, policy = self.config, self.make_policy(spec)
        activation = normalised_relu if config.critic_layer_norm else tf.nn.relu
        graph = functools.partial(
            GraphBody, pooling=config.pooling, shrink=config.graph_shrink, activation=activation
        )
        critic = ActionValueCritic(
            spec,
            sees=config.critic,
            layers=config.critic_layers,
            neighbours={k: [*map(str, ids)] for k, ids in config.neighbours.items()} or None,
            body=graph if config.critic_body == "graph" else None,
            activation=activation,
            labelled=config.graph_identity,
            shuffled=config.shuffle_agents,
            outputs=config.atoms,
            bounds=config.value_bounds,
            memory_size=config.core_width,
            encoded_groups=[name for name, x in policy.groups.items() if x.encoder],
            **network_arguments(self),
        )
        return ActorCritic(policy, {CRITIC: critic}, **critic_arguments(self))

    def make_executor(self, spec: TeamSpec, *arguments: Any) -> Executor:
        return NoisyExecutor(
            self.make_policy(spec),
            *arguments,
            action_noise=self.config.action_noise,
            min_noise_share=self.config.min_noise_share,
            parameter_noise=self.config.parameter_noise,
        )

    def make_trainer(self, spec: TeamSpec, dataset: Iterator[Nest], seed: int) -> DPGTrainer:
        online, target = self.make_networks(spec), self.make_networks(spec)
        return DPGTrainer(online, target, self.config, dataset, seed)

    def _steps_in_batch(self, spec: TeamSpec, time: int) -> int:
        # For the same work, more updates on smaller batches learn more. A large team's step is
        # dear, and holds many samples for its policy. The steps of a sequence are much alike.
        agents = spec.num_agents
        steps = 128 if agents <= _LARGEST_SMALL_TEAM else 64 if agents <= 32 else 32
        return steps if time == 1 else 4 * steps


def _with_body_chosen(config: DPGConfig, profile: Profile) -> DPGConfig:
    """Chooses a graph for several agents, since what it learns about one holds for the others."""
    agents, of_team = profile.spec.num_agents, config.critic == TEAM
    if agents == 1 or config.critic == "decentralised":
        config = fill(config, "a critic sees one agent", critic_body="mlp")
    elif config.critic == "state":
        config = fill(config, "a state is not divided among the agents", critic_body="mlp")
    elif not of_team and agents > _LARGEST_SMALL_TEAM:
        config = fill(config, f"a graph for each of {agents} agents is slow", critic_body="mlp")
    # One agent's reward, or a list of neighbours, tells it from the others.
    elif profile.interchangeable and config.team_reward == "mean" and not config.neighbours:
        reason = "the agents are interchangeable"
        config = fill(config, reason, critic_body="graph", graph_identity=False)
    elif len(profile.spec.groups) > 1:
        config = fill(config, "the agents are of several kinds", critic_body="mlp")
    elif config.critic_body is None:
        config = fill(config, "agents share what it learns about each", critic_body="graph")
        config = fill(config, "the agents may have different roles", graph_identity=True)
    graph, width = config.critic_body == "graph", 96 if agents <= _LARGEST_SMALL_TEAM else 64
    return fill(
        config,
        "for a graph" if graph else "for an MLP",
        graph_identity=False,
        critic_layers=(width, width) if graph else (128, 128),
        learning_rate_decay=0.5 if graph else 1.0,
    )


def _with_noise_chosen(config: DPGConfig) -> DPGConfig:
    if config.action_noise is not None:
        return fill(config, "action_noise was given", min_noise_share=1.0)
    reason = "some episodes explore widely, and others finely"
    return fill(config, reason, action_noise=1.0, min_noise_share=0.1)


def _with_penalty_chosen(config: DPGConfig, spec: TeamSpec) -> DPGConfig:
    continuous = all(isinstance(x.action, BoxAction) for x in spec.groups.values())
    if continuous and config.output_penalty is None:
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
