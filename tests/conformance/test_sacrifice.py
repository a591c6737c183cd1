"""An agent learns from what it is paid long after it has left."""

import dataclasses

import numpy as np
import pytest
from gymnasium import spaces

import covey
from covey.agents import registry
from covey.launchers import local
from tests.conformance.variants import Variant, refusal, small_builder
from tests.environments import awkward

LENGTH = 9  # More than a row of any kind holds.


class Sacrifice(awkward.Plain):
    """At the first step agent_0 earns 1 by staying. If it leaves, it gets 10 × its cue at the end.

    Nobody else is paid, so no critic can learn this from a teammate's rewards.
    """

    metadata = {"name": "sacrifice", "cooperative": True}  # noqa: RUF012 - as PettingZoo has it.

    def observation_space(self, agent):
        return spaces.Box(0, 1, (4,))

    def observe(self, agent):
        return np.float32([self.time / LENGTH, self.time == 0, self.cue, agent == "agent_0"])

    def step(self, actions):
        rewards = dict.fromkeys(self.possible_agents, 0)
        if self.time == 0:
            self.leaves = np.ravel(actions["agent_0"])[0] > 0
            rewards["agent_0"] = float(not self.leaves)
        self.time += 1
        if self.time == LENGTH:
            rewards["agent_0"] = 10 * self.cue * self.leaves
        ends = {x: self.time == LENGTH or (x == "agent_0" and self.leaves) for x in actions}
        self.agents = [agent for agent in actions if not ends[agent]]
        return self._each(self.observe, actions), rewards, ends, {}, self._each(self.info, actions)


def variants():
    for agent in registry.AGENTS:
        yield Variant(agent, continuous=bool(refusal(agent, Sacrifice, continuous_actions=False)))
    yield from (Variant(agent, False, recurrent=True) for agent in ("ddpg", "mad4pg", "ppo"))


@pytest.mark.full
@pytest.mark.parametrize("variant", variants(), ids=str)
def test_an_agent_leaves_where_that_pays_it_later_and_stays_where_it_does_not(variant, tmp_path):
    env_args = {"continuous_actions": variant.continuous}
    # Or LICA's policy settles before the reward has been bootstrapped back over so many steps.
    patient = {"td_lambda": 0.9, "entropy_weight": 1.0} if variant.agent == "lica" else {}
    experiment = dataclasses.replace(
        variant.experiment(tmp_path),
        agent=small_builder(variant.agent, **variant.settings | patient),
        environment_factory=Sacrifice,
        env_args=env_args,
        steps=3 * variant.steps,
    )
    local.run(experiment)
    policy, environment, habits = covey.load_policy(tmp_path), Sacrifice(**env_args), set()
    for seed in range(10):
        policy.reset()
        environment.step(policy(*environment.reset(seed)))
        habits.add((environment.cue, environment.leaves))
    assert habits == {(0, False), (1, True)}
