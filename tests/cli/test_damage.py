"""A damaged run resumes from a whole checkpoint, or is refused and left as it is."""

import json
import shutil

import pytest

from covey.runs import damage, final_scores
from covey.runs.directory import RunDirectory
from tests.cli.commands import call, files_in, metric_rows, refusal, saved_steps

pytestmark = pytest.mark.xdist_group("damage")

MANIFEST = "checkpoints/checkpoint.json"


def spoil(run, name, old, new):
    if old is None:
        (shutil.rmtree if (run / name).is_dir() else type(run).unlink)(run / name)
    else:
        text = (run / name).read_text()
        assert old in text
        (run / name).write_text(text.replace(old, new, 1))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (MANIFEST, None, None, "checkpoint.json is missing"),
        ("checkpoints", None, None, "checkpoint.json is missing"),
        (MANIFEST, "metric_sizes", "metric_sises", "not a valid manifest"),
        (MANIFEST, '"trainer.csv"', '"trainer.cvs"', "not a valid manifest"),
        (MANIFEST, '"steps": 100', '"steps": 10', "not a valid manifest"),
        (MANIFEST, '"trainer.csv:steps": 100', '"trainer.csv:steps": 10', "trainer.csv, line 2"),
        (MANIFEST, '"episodes": 4', '"episodes": "4o"', "a wrong episodes"),
        ("metrics/evaluation_episodes.csv", "100,1,", "700,1,", "fall from 700 in line 3"),
        ("metrics/evaluation.csv", "\n100,", "\n900,", "evaluation.csv, line 2"),
    ],
)
def test_what_cannot_be_mended_is_named_and_left_as_it_is(stored_run, name, old, new, message):
    spoil(stored_run, name, old, new)
    before = files_in(stored_run)
    status, _, err = call("resume", stored_run, "--steps=200")
    assert status == 2 and message in err, err
    (stored_run / ".covey-lock").unlink(missing_ok=True)
    assert files_in(stored_run) == before
    assert damage.problems(RunDirectory(stored_run))


@pytest.fixture(scope="module")
def saved_twice(tmp_path_factory, pytestconfig):
    """Its second save is at 110 steps. Those few earn no update, and so cost no compiling."""
    run = tmp_path_factory.mktemp("damage") / "run"
    shutil.copytree(pytestconfig.rootpath / "tests/stored/run", run)
    assert call("resume", run, "--steps=110").status == 0
    return run


@pytest.fixture
def run(saved_twice, tmp_path):
    return shutil.copytree(saved_twice, tmp_path / "run")


def test_a_damaged_checkpoint_gives_way_to_the_one_before_and_nothing_is_lost(run):
    spoil(run, "checkpoints/replay-000002-0000.npz", None, None)
    later = "metrics/*", "snapshots/latest/variables/*", "checkpoints/*-000002*", "final*"
    before = {path.read_bytes() for pattern in later for path in run.glob(pattern)}
    status, _, err = call("resume", run, "--steps=100")

    assert status == 0, err
    assert "replay-000002-0000.npz is missing. The run goes on from 100 steps." in err
    assert saved_steps(run) == 100 == int(metric_rows(run, "evaluation")[-1]["steps"])
    assert [end.latest.steps for end in final_scores.read(RunDirectory(run))] == [100]
    assert before <= set(files_in(run).values())
    assert damage.problems(RunDirectory(run)) == []


def test_a_snapshot_whose_graph_has_changed_is_not_played(run):
    graph = run / "snapshots/latest/saved_model.pb"
    graph.write_bytes(graph.read_bytes().replace(b"Tanh", b"Sinh"))
    assert "saved_model.pb does not match its checksum" in refusal("evaluate", run)


def test_a_lost_manifest_costs_nothing(run):
    spoil(run, MANIFEST, None, None)
    metrics = files_in(run / "metrics")
    status, _, err = call("resume", run)
    assert status == 0 and "checkpoint.json is missing. The run goes on from 110 steps." in err
    assert files_in(run / "metrics") == metrics and not (run / "backups").exists()
    segments = json.loads((run / MANIFEST).read_text())["replay"]["replay"]
    assert [segment["rows"] for segment in segments] == [100, 10]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("checkpoints/state-000002.npz", None, None, "state-000002.npz is missing"),
        ("checkpoints/replay-000001-0000.npz", None, None, "replay-000001-0000.npz is missing"),
        (MANIFEST, '"steps": 110', '"steps": 111', "not a valid manifest"),
        ("metrics/evaluation.csv", None, None, "evaluation.csv has lost rows"),
        ("metrics/executors.csv", "\n100,", "\n101,", "not what the run wrote"),
        ("snapshots/best", None, None, "best is missing"),
        ("snapshots/latest/saved_model.pb", None, None, "saved_model.pb"),
        ("final_scores.json", '"steps": 110', '"steps": 100', "final_scores.json is damaged"),
    ],
)
def test_damage_is_found_without_running_anything(run, name, old, new, message):
    assert damage.problems(RunDirectory(run)) == []
    spoil(run, name, old, new)
    (problem,) = damage.problems(RunDirectory(run))
    assert message in problem


def test_a_change_of_task_starts_the_scores_again_and_keeps_the_old_ones(run):
    def facts(folder):
        return json.loads((folder / "covey.json").read_text())

    old = files_in(run / "snapshots") | {"scores": (run / "final_scores.json").read_bytes()}
    for ratio in (0.2, 1.0):  # The second change comes at the same step.
        assert call("resume", run, f"--env-arg=local_ratio={ratio}").status == 0
        for name in ("latest", "best"):
            assert facts(run / "snapshots" / name)["env_args"] == {"local_ratio": ratio}
        (end,) = final_scores.read(RunDirectory(run))
        assert (end.latest.steps, end.best.steps) == (110, 110)
    assert max(end.best.episodes["mean_return"]) == 0  # Only collisions count now.
    assert set(old.values()) <= set(files_in(run / "backups").values())
