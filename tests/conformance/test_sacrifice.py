"""An agent learns from what it is paid long after it has left."""

import dataclasses

import numpy as np
import pytest
from gymnasium import spaces

import covey
from covey.agents import registry
from covey.launchers import local
from covey.runs import config_file
from tests.conformance.variants import (
    TEAM_DPG,
    Variant,
    has_setting,
    make_builder,
    refusal,
    settings_of,
)
from tests.environments import awkward

LENGTH = 6
# The case under test is a reward that comes after the row has ended. By default, these rows would
# hold a whole episode.
SHORT_ROWS = {"rollout_length": 3, "sequence_length": 3}


class Sacrifice(awkward.Plain):
    """At the first step agent_0 stays or leaves. At the end it gets 10 if its cue told it to.

    Otherwise it gets 2, so one that never hears what it is paid after leaving always stays. Nobody
    else is paid, so no critic can learn this from a teammate's rewards.
    """

    metadata = {"name": "sacrifice", "cooperative": True}  # noqa: RUF012 - as PettingZoo has it.

    def observation_space(self, agent):
        return spaces.Box(0, 1, (4,))

    def observe(self, agent):
        return np.float32([self.time / LENGTH, self.time == 0, self.cue, agent == "agent_0"])

    def info(self, agent):
        """Options that change nothing would only add noise to the gradients."""
        mask = {"action_mask": np.int8([True, (agent, self.time) == ("agent_0", 0)])}
        return super().info(agent) | ({} if self.continuous_actions else mask)

    def step(self, actions):
        rewards = dict.fromkeys(self.possible_agents, 0)
        if self.time == 0:
            action = float(np.ravel(actions["agent_0"])[0])
            self._choice = action if self.continuous_actions else 2 * action - 1
            self.leaves = self._choice > 0
        self.time += 1
        if self.time == LENGTH:
            rewards["agent_0"] = 6 + 4 * self._choice * (2 * self.cue - 1)
        ends = {x: self.time == LENGTH or (x == "agent_0" and self.leaves) for x in actions}
        self.agents = [agent for agent in actions if not ends[agent]]
        return self._each(self.observe, actions), rewards, ends, {}, self._each(self.info, actions)


def variants():
    """Discrete where an agent can be relied on to get a single choice right."""

    def variant(agent, recurrent=False):
        refused = refusal(agent, Sacrifice, continuous_actions=False)
        return Variant(agent, continuous=bool(refused) or agent in TEAM_DPG, recurrent=recurrent)

    yield from map(variant, registry.AGENTS)
    yield from (variant(agent, recurrent=True) for agent in ("ddpg", "mad4pg", "ppo", "iql"))


@pytest.mark.full
@pytest.mark.trains_long
@pytest.mark.parametrize("variant", variants(), ids=str)
def test_an_agent_leaves_where_that_pays_it_later_and_stays_where_it_does_not(variant, tmp_path):
    env_args = {"continuous_actions": variant.continuous}
    settings = variant.settings | settings_of(variant.agent, SHORT_ROWS)
    experiment = dataclasses.replace(
        variant.experiment(tmp_path),
        agent=make_builder(variant.agent, settings),
        environment_factory=Sacrifice,
        env_args=env_args,
        steps=12_000 if has_setting(variant.agent, "rollouts") else 3000,
    )
    local.run(experiment)
    assert config_file.read(tmp_path / "config.toml").get("n_step", 1) < LENGTH
    policy, environment, habits = covey.load_policy(tmp_path), Sacrifice(**env_args), set()
    for seed in range(10):
        policy.reset()
        environment.step(policy(*environment.reset(seed)))
        habits.add((environment.cue, environment.leaves))
    assert habits == {(0, False), (1, True)}
