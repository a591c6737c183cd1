"""An agent gets a file of its own if its policy reads nothing of the others, whatever its name."""

import functools

import numpy as np
import pytest

import covey
from covey.networks.maac.medium import MediumPolicy
from covey.networks.memory import MemoryLayout
from covey.networks.policy import DecentralisedPolicy
from covey.networks.q_learning.mean_field import MeanFieldPolicy, Neighbourhood
from tests.cli.commands import refusal
from tests.environments import awkward
from tests.exporting.files import SUFFIXES, full, recurrent, run_file, snapshot_with

CENTRAL = "agent 'agent_1' cannot run alone: its policy acts centrally"


class FarApart(awkward.Plain):
    def observe(self, agent):
        return super().observe(agent) + np.float32([100 * (agent == "agent_1"), 0])


class Absentee(awkward.Plain):
    def joins(self, agent):
        return super().joins(agent) and agent == "agent_0"


def with_medium(heads):
    arguments = {"layers": [4], "shared_weights": True, "identity": True, "filter_tolerance": 5.0}
    return lambda spec: MediumPolicy(spec, width=4, heads=heads, **arguments)


def with_neighbours(**neighbourhood):
    arguments = {"layers": [8], "memory": MemoryLayout(previous_action=True), "own_action": True}
    return lambda spec: MeanFieldPolicy(spec, Neighbourhood(**neighbourhood), **arguments)


def discrete_snapshot(folder, make_policy, factory=awkward.Plain):
    return snapshot_with(folder / "snapshot", factory, make_policy, continuous_actions=False)


@pytest.mark.parametrize("shared", [False, full(True)])
@pytest.mark.parametrize("suffix", [full(SUFFIXES[0]), SUFFIXES[1]])
def test_each_agent_plays_by_its_own_file(shared, suffix, tmp_path):
    make_policy = functools.partial(recurrent, shared_weights=shared)
    snapshot = snapshot_with(tmp_path / "snapshot", awkward.Plain, make_policy)
    path, policy, environment = (
        tmp_path / f"a{suffix}",
        covey.load_policy(snapshot),
        awkward.Plain(),
    )
    covey.export(snapshot, path, agent="agent_1", episodes=1)
    (observations, _), memory = environment.reset(), np.zeros((1, 4), "f4")
    while environment.agents:
        first, actions = np.array([environment.time == 0]), policy(observations)
        own = run_file(path, observation=observations["agent_1"][None], first=first, memory=memory)
        np.testing.assert_allclose(own["action"][0], actions["agent_1"], atol=1e-5)
        assert abs(actions["agent_0"] - actions["agent_1"]) > 1e-4
        (observations, *_), memory = environment.step(actions), own["next_memory"]


@pytest.mark.parametrize(
    "make_policy", [with_medium(heads=2), full(with_neighbours())], ids=["medium", "mean field"]
)
def test_a_dependence_too_weak_to_change_a_choice_is_refused(make_policy, tmp_path):
    def make_certain(spec):
        policy = make_policy(spec)
        (bias,) = (x for x in policy.groups["agent"].head.variables if "/b:" in x.name)
        bias.assign([[3, 0]])
        return policy

    snapshot = discrete_snapshot(tmp_path, make_certain)
    assert CENTRAL in refusal("export", snapshot, tmp_path / "a.tflite", "--agent=agent_1")
    assert [*tmp_path.iterdir()] == [snapshot]


@pytest.mark.full
def test_neighbours_count_even_if_they_never_meet_in_the_check(tmp_path):
    snapshot = discrete_snapshot(tmp_path, with_neighbours(position=[0], radius=1.0), FarApart)
    assert CENTRAL in refusal("export", snapshot, tmp_path / "a.onnx", "--agent=agent_1")


@pytest.mark.full
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "make_policy",
    [with_medium(heads=None), with_neighbours(listed={"agent_0": ["agent_1"]})],
    ids=["medium without attention", "mean field without neighbours"],
)
def test_a_central_kind_of_policy_that_reads_nobody_else_runs_alone(make_policy, suffix, tmp_path):
    snapshot = discrete_snapshot(tmp_path, make_policy)
    about = covey.export(snapshot, tmp_path / f"a{suffix}", agent="agent_1")
    assert [x["name"] for x in about["inputs"]] == ["observation", "first", "memory"]


@pytest.mark.full
def test_an_agent_that_never_acts_is_not_reported_as_checked(tmp_path):
    snapshot = discrete_snapshot(tmp_path, recurrent, Absentee)
    message = refusal("export", snapshot, tmp_path / "a.onnx", "--agent=agent_1")
    assert "agent 'agent_1' never acted in 6 episodes" in message


@pytest.mark.full
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("agent", [None, "player_1"])
def test_a_player_keeps_its_memory_between_turns(agent, suffix, tmp_path):
    def make_policy(spec):
        return DecentralisedPolicy(spec, layers=[8], memory=MemoryLayout(4, previous_action=True))

    game = "pettingzoo:classic/connect_four"
    snapshot = snapshot_with(tmp_path / "snapshot", game, make_policy)
    about = covey.export(snapshot, tmp_path / f"a{suffix}", agent=agent, episodes=2)
    assert about["turns"] and about["check"]["actions"] >= 6
