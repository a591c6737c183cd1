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

# The one setting without a default.
REQUIRED = {"limits": {"cost": 0.5}}

# Under a team's critic, their discrete policies may settle on a wrong option and try no other.
TEAM_DPG = ("mad4pg", "maddpg")

# For the tests that need no learning, and want a run of seconds. An agent gets those that it has.
SMALL = REQUIRED | {
    "attention_heads": 2,
    "attention_width": 16,
    "batch_size": 64,
    "critic_layers": (32, 32),
    "discount": 0.9,
    "head_width": 8,
    "kinds": ("minimum",),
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


def can_remember(agent):
    return has_setting(agent, "recurrent") and agent != "nfsp"  # It inherits one, and refuses it.


def settings_of(agent, settings):
    """Limits go only to an agent that cannot do without them."""
    unwanted = () if registry.AGENTS[agent].needs == "costs" else REQUIRED
    return {k: x for k, x in settings.items() if has_setting(agent, k) and k not in unwanted}


def make_builder(agent, settings):
    return registry.builder_type(agent)(build(registry.config_type(agent), settings))


def small_settings(agent, **changes):
    return settings_of(agent, SMALL) | changes


def small_builder(agent, **changes):
    return make_builder(agent, small_settings(agent, **changes))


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
        """What makes it this variant. All else is the agent's default."""
        own = {"recurrent": self.recurrent, "replicas": self.replicas}
        return settings_of(self.agent, REQUIRED | own)

    @property
    def steps(self):
        """Ample for `Investment`. It leaves rollouts in a queue, which test_resuming.py needs."""
        if self.agent == "lica":
            return 25_000
        if has_setting(self.agent, "rollouts"):
            return 8000
        if self.recurrent:
            return 3000  # An update sees four times as many steps.
        if self.agent in TEAM_DPG and not self.continuous:
            return 10_000
        return 4000

    def experiment(self, directory, seed=0):
        return covey.Experiment(
            agent=make_builder(self.agent, self.settings),
            environment_factory=Investment,
            env_args=self.env_args,
            steps=self.steps,
            seed=seed,
            directory=directory,
            settings=covey.RunSettings(
                evaluation_period=self.steps // 4, evaluation_episodes=10, show_progress=False
            ),
        )

    @property
    def env_args(self):
        return {"continuous_actions": self.continuous, "forgetful": self.recurrent}


# `make test` takes one agent of each family, and the two Pythons take different ones.
BY_DEFAULT = {
    11: (
        Variant("mad4pg", continuous=True),
        Variant("refer", continuous=True),
        Variant("maac", continuous=False),
        Variant("ppo", continuous=False, recurrent=True),
        Variant("lica", continuous=False),
        Variant("qmix", continuous=False),
    ),
    10: (
        Variant("ddpg", continuous=True, replicas=2),
        Variant("refer", continuous=True),
        Variant("multi-explore", continuous=False),
        Variant("mappo", continuous=True),
        Variant("lica", continuous=False, recurrent=True),
        Variant("mfq", continuous=False, recurrent=True),
        Variant("masac", continuous=True),
        Variant("mat", continuous=False),
    ),
}[sys.version_info.minor]


def _variants_of(agent):
    kinds = [x for x in (True, False) if not refusal(agent, Investment, continuous_actions=x)]
    assert kinds, f"{agent} serves neither kind of action"
    memories = (False, True) if can_remember(agent) else (False,)
    return [Variant(agent, *rest) for rest in itertools.product(kinds, memories, (1, 2))]


VARIANTS = [variant for agent in registry.AGENTS for variant in _variants_of(agent)]
assert set(BY_DEFAULT) <= set(VARIANTS)


def parameter(variant):
    # The group keeps its tests on one worker, so that it is trained once.
    marks = [pytest.mark.xdist_group(str(variant)), pytest.mark.trains_long]
    if variant not in BY_DEFAULT:
        marks.append(pytest.mark.full)
    return pytest.param(variant, id=str(variant), marks=marks)
