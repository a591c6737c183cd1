import json

import pytest

import covey
from covey.runs.snapshots import SnapshotWriter
from tests.cli.commands import call
from tests.environments import awkward
from tests.evaluation.untrained import write_snapshot

MPE2 = "pettingzoo:mpe2/simple_spread"


def scores_of(*arguments):
    status, out, err = call("evaluate", *arguments, "--json")
    assert (status, err) == (0, "")
    return json.loads(out)


def test_mpe2_is_built_with_the_snapshots_continuous_actions(stored_run):
    scores = scores_of(stored_run, "--env", MPE2, "--episodes=12", "--random")
    for player in (scores, scores["random"]):
        assert (player["episodes"], player["episode_length"]) == (12, 25)
        assert -45 < player["mean_return"] < -10  # Random play gets -26.
        assert player["team_return"] == pytest.approx(3 * player["mean_return"])
    assert scores["mean_return"] != scores["random"]["mean_return"]


def test_spread_is_built_with_the_discrete_actions_of_a_snapshot_from_mpe2(tmp_path):
    write_snapshot(tmp_path / "snapshot", MPE2)
    assert scores_of(tmp_path / "snapshot", "--env=spread", "--episodes=3")["episodes"] == 3


def test_a_folder_may_have_any_name(tmp_path):
    path = tmp_path / "layers=[64,64] *?\\ γ" / "snapshot"
    write_snapshot(path, "recall")
    assert scores_of(path, "--episodes=1")["episode_length"] == 10


def test_the_seed_decides_the_episodes(stored_run):
    first, again, other = (covey.evaluate(stored_run, episodes=3, seed=x) for x in (1, 1, 2))
    assert first == again != other


def test_arguments_add_to_the_stored_ones_and_each_group_is_shown(tmp_path):
    write_snapshot(tmp_path / "snapshot", "speaker_listener", {"continuous_actions": False})
    flags = tmp_path / "snapshot", "--env-arg=max_cycles=4", "--episodes=1"
    scores = scores_of(*flags)
    assert (scores["episode_length"], scores["standard_error"]) == (4, None)
    assert f"  speaker: {scores['group_returns']['speaker']:.4g}\n" in call("evaluate", *flags).out


def test_a_snapshot_that_gives_nan_is_named_as_the_source(tmp_path):
    policy = write_snapshot(tmp_path / "snapshot", awkward.Plain)
    policy.load([variable.numpy() * float("nan") for variable in policy.variables])
    facts = json.loads((tmp_path / "snapshot" / "covey.json").read_text())
    SnapshotWriter(policy).write(tmp_path / "snapshot", facts)
    with pytest.raises(covey.NonFiniteError, match="the snapshot gave group 'agent'"):
        covey.evaluate(tmp_path / "snapshot")
