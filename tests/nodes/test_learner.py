"""The first update of a team whose agents have unlike names."""

import numpy as np
import pytest

import covey
from covey.experiments.plan import prepare
from covey.launchers import local
from covey.nodes import learner
from covey.runs.checkpoints import CheckpointStore
from tests.conformance.variants import small_builder
from tests.environments import awkward
from tests.evaluation.untrained import write_snapshot


class Crew(awkward.Plain):
    possible_agents = ("ann", "bob", "cat", "dan", "eve")


@pytest.mark.full_on_310
def test_loners_keep_their_own_weights_and_a_long_compilation_says_so(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(learner, "_SECONDS_TO_EXPLAIN", 0)
    experiment = covey.Experiment(
        agent=small_builder("mad4pg", min_replay_size=64, samples_per_insert=8),
        environment_factory=Crew,
        frozen={"eve": "random"},
        steps=800,
        directory=tmp_path,
        settings=covey.RunSettings(show_progress=False),
    )
    assert local.run(experiment).updates > 32
    assert capsys.readouterr().err.count("compiling the first update") == 1
    arrays = CheckpointStore(tmp_path / "checkpoints").latest().arrays
    for part in ("policy", "critic"):
        (bias,) = (x for k, x in arrays.items() if k.startswith(f"online/{part}") and "head/b" in k)
        assert len(np.unique(bias.reshape(4, -1)[:, 0])) == 4
    scores = covey.evaluate(tmp_path, episodes=3)["group_returns"]
    assert scores.keys() == {*Crew.possible_agents} and len({*scores.values()}) == 5
    # Each is still a group of its own to whoever plays with it, or starts from it.
    others = covey.evaluate(tmp_path, episodes=3, players={"bob": tmp_path, "cat": "random"})
    unchanged = {name for name, x in others["group_returns"].items() if x == scores[name]}
    assert unchanged == {"ann", "bob", "dan", "eve"}


def test_loners_stay_apart_where_their_donor_has_them_so(tmp_path):
    write_snapshot(tmp_path / "donor", Crew, groups={"ann": ["ann"], "bob": ["bob"]})
    experiment = covey.Experiment(
        agent=small_builder("mad4pg"),
        environment_factory=Crew,
        init_from=tmp_path / "donor",
        directory=tmp_path / "run",
    )
    assert prepare(experiment).spec.groups.keys() == {*Crew.possible_agents}
