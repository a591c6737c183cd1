"""The ways in which each registered agent is trained, and which of them run by default."""

import dataclasses
import functools
import itertools
import sys

import pytest

import covey
from covey.agents import registry
from covey.environments.profile import profile
from covey.environments.registry import EnvironmentSource
from covey.settings import build, fields_of
from tests.conformance.investment import Investment

# What makes a run take seconds. An agent gets those of them that it has.
SMALL = {
    "attention_heads": 2,
    "attention_width": 16,
    "batch_size": 64,
    "critic_layers": (32, 32),
    "discount": 0.9,
    "head_width": 8,
    "kinds": ("minimum",),
    "limits": {"cost": 0.5},
    "memory_size": 8,
    "min_replay_size": 200,
    "n_step": 2,
    "policy_layers": (32,),
    "rollout_length": 6,
    "rollouts": 10,
    "samples_per_insert": 32,
    "sequence_length": 3,
    "state_layers": (32,),
}


def has_setting(agent, name):
    return name in fields_of(registry.config_type(agent))


def small_settings(agent, **changes):
    return {name: value for name, value in SMALL.items() if has_setting(agent, name)} | changes


def small_builder(agent, **changes):
    config = build(registry.config_type(agent), small_settings(agent, **changes))
    return registry.builder_type(agent)(config)


def takes_replicas(agent):
    try:
        small_builder(agent, replicas=2)
    except covey.UsageError as error:
        if "takes no replicas: " in str(error):
            return False
        raise
    return True


def refusal(agent, factory, **env_args):
    """Returns the message with which an agent refuses an environment, or None if it serves it."""
    builder = small_builder(agent)
    try:
        builder.resolve(_profile(factory, builder.needs_state, **env_args), steps=10_000)
    except covey.UsageError as error:
        return str(error)
    return None


@functools.cache
def _profile(factory, with_state, **env_args):
    return profile(EnvironmentSource(factory, env_args), with_state)


@dataclasses.dataclass(frozen=True)
class Variant:
    agent: str
    continuous: bool
    recurrent: bool = False
    replicas: int = 1

    def __str__(self):
        parts = [self.agent, "continuous" if self.continuous else "discrete"]
        return "-".join(parts + ["recurrent"] * self.recurrent + ["replicas"] * (self.replicas > 1))

    @property
    def settings(self):
        changes = {"recurrent": self.recurrent} if has_setting(self.agent, "recurrent") else {}
        if has_setting(self.agent, "rollouts") or self.agent == "multi-explore":
            # Their defaults are too slow for so few steps.
            changes |= {"policy_learning_rate": 0.01, "critic_learning_rate": 0.01}
        if self.agent in ("lica", "multi-explore"):
            changes["entropy_weight"] = 0.1  # Or they may settle before the critic has learned.
        if has_setting(self.agent, "output_penalty"):
            # In so short a run, outputs may else saturate before the critic has learned.
            changes["output_penalty"] = 0.02
        return small_settings(self.agent, replicas=self.replicas, **changes)

    @property
    def steps(self):
        return 16_000 if self.agent == "lica" else 4000  # It learns from a step only once.

    def experiment(self, directory, seed=0):
        return covey.Experiment(
            agent=small_builder(self.agent, **self.settings),
            environment_factory=Investment,
            env_args=self.env_args,
            steps=self.steps,
            seed=seed,
            directory=directory,
            settings=covey.RunSettings(num_copies=10, evaluation_episodes=10, show_progress=False),
        )

    @property
    def env_args(self):
        return {"continuous_actions": self.continuous, "forgetful": self.recurrent}


# A run costs a compilation, so by default the agents share out the variants among them.
_SHARED_OUT = (
    Variant("maddpg", continuous=True, recurrent=True),
    Variant("d4pg", continuous=False),
    Variant("ddpg", continuous=True, replicas=2),
    Variant("vpg", continuous=False),
    Variant("ppo", continuous=False, recurrent=True),
    Variant("coma", continuous=False),
)

# The two Pythons share out the agents, and each has every family.
_LEFT_TO_THE_OTHER_PYTHON = {
    11: ("d4pg", "ddpg", "pic", "maac-medium", "macaac", "vpg", "trpo", "coma"),
    10: ("mad4pg", "maddpg", "maac", "ppo", "mappo"),
}[sys.version_info.minor]


def _variants_of(agent):
    kinds = [x for x in (True, False) if not refusal(agent, Investment, continuous_actions=x)]
    assert kinds, f"{agent} serves neither kind of action"
    memories = (False, True) if has_setting(agent, "recurrent") else (False,)
    replicas = (1, 2) if takes_replicas(agent) else (1,)
    return [Variant(agent, *rest) for rest in itertools.product(kinds, memories, replicas)]


def _chosen_by_default(variants):
    """Each agent once, in the way that `_SHARED_OUT` gives it or else in its plainest."""
    for agent in (name for name in registry.AGENTS if name not in _LEFT_TO_THE_OTHER_PYTHON):
        own = [variant for variant in variants if variant.agent == agent]
        yield next((variant for variant in _SHARED_OUT if variant.agent == agent), own[0])


VARIANTS = [variant for agent in registry.AGENTS for variant in _variants_of(agent)]
BY_DEFAULT = list(_chosen_by_default(VARIANTS))


def parameter(variant):
    marks = [pytest.mark.xdist_group(str(variant))]  # So that it is trained once.
    if variant not in BY_DEFAULT:
        marks.append(pytest.mark.full)
    return pytest.param(variant, id=str(variant), marks=marks)
