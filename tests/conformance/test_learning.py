"""What the last snapshot does. `Investment` raises on any action that is not legal."""

import dataclasses

import numpy as np
import pytest

import covey
from tests.conformance.investment import GOES_ON, TERMINATION, TIME_LIMIT, Investment, faults_of
from tests.conformance.variants import BY_DEFAULT, VARIANTS, make_builder


def test_it_learns_what_an_evaluation_rewards(run, variant):
    assert faults_of(covey.load_policy(run.directory), Investment(**variant.env_args)) == {}


def discounting():
    for variant in VARIANTS:
        quick = variant in BY_DEFAULT and variant.agent in ("maac", "mappo")
        marks = [pytest.mark.trains_long] + [pytest.mark.full] * (not quick)
        if variant.replicas == 1:
            yield pytest.param(variant, id=str(variant), marks=marks)


@pytest.mark.parametrize("player", discounting())
def test_with_a_discount_it_bootstraps_through_time_limits_alone(player, tmp_path):
    builder = make_builder(player.agent, player.settings | {"discount": 0.9})
    covey.launchers.local.run(dataclasses.replace(player.experiment(tmp_path), agent=builder))
    policy, environment = covey.load_policy(tmp_path), Investment(**player.env_args)
    assert faults_of(policy, environment, bootstraps=True) == {}


class Scripted:
    def __init__(self, invests_before, remembers):
        self._invests_before, self._remembers = invests_before, remembers

    def reset(self):
        self._cues = {}

    def __call__(self, observations, infos):
        if not self._remembers:
            self.reset()
        actions = {}
        for agent, (cue, _, limit, termination) in observations.items():
            ending = TIME_LIMIT if limit else TERMINATION if termination else GOES_ON
            answer = self._cues.setdefault(agent, cue or 1)
            actions[agent] = np.float32([answer, 1 if ending in self._invests_before else -1])
        return actions


@pytest.mark.parametrize(
    ("invests_before", "remembers", "faults"),
    [
        ({GOES_ON, TIME_LIMIT}, True, set()),
        ({GOES_ON, TIME_LIMIT}, False, {"later answer"}),
        ({GOES_ON}, True, {TIME_LIMIT}),
        ({GOES_ON, TIME_LIMIT, TERMINATION}, True, {TERMINATION}),
        (set(), True, {GOES_ON, TIME_LIMIT}),
    ],
)
def test_the_task_shows_what_a_policy_has_not_learned(invests_before, remembers, faults):
    policy = Scripted(invests_before, remembers)
    assert faults_of(policy, Investment(forgetful=True), bootstraps=True).keys() == faults
    assert faults_of(policy, Investment(forgetful=True)).keys() == faults ^ {TIME_LIMIT}
