"""A snapshot adds no noise, so its action must not lean outwards to make up for any."""

import numpy as np
import pytest
from gymnasium import spaces

import covey
from covey.agents import registry
from covey.launchers import local
from tests.conformance.variants import has_setting, make_builder
from tests.environments import awkward


class Dial(awkward.Plain):
    """Each agent earns up to 1 for setting a dial to the number shown, and nothing 0.5 away."""

    def __init__(self):
        super().__init__()
        self._shown = {}

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (1,))

    def observe(self, agent):
        self._shown[agent] = self.rng.uniform(-0.7, 0.7)
        return np.float32([self._shown[agent]])

    def reward(self, agent, action):
        return max(1 - 2 * abs(float(action[0]) - self._shown[agent]), 0.0)


@pytest.mark.full
@pytest.mark.trains_long
@pytest.mark.parametrize(
    "agent", [k for k, x in registry.AGENTS.items() if registry.CONTINUOUS in x.actions]
)
def test_it_finds_the_best_action_inside_the_bounds_and_keeps_it_to_the_end(agent, tmp_path):
    experiment = covey.Experiment(
        agent=make_builder(agent, {}),
        environment_factory=Dial,
        steps=40_000 if has_setting(agent, "rollouts") else 10_000,
        directory=tmp_path,
        settings=covey.RunSettings(show_progress=False),
    )
    result = local.run(experiment)
    best, last = (x.score / awkward.LENGTH for x in (result.best, result.latest))
    assert last > max(0.9, best - 0.04)
