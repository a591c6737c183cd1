"""Callbacks, early stops and trackers, when the executors and the evaluator run elsewhere."""

import json

import pytest

from covey.runs import final_scores
from covey.runs.directory import RunDirectory
from tests.cli.commands import saved_steps
from tests.launchers.machines import LAUNCHPAD, RAY, ROOT, needs
from tests.launchers.runs import ENDLESS
from tests.nodes import steered
from tests.runs import tracked

pytestmark = [pytest.mark.full, pytest.mark.parametrize("launcher", [LAUNCHPAD, RAY])]


def covey(machine, launcher, *arguments, executors=1, **variables):
    flags = "--launcher", launcher, "--executors", executors
    return machine.start("-m", "covey", *arguments, *flags, PYTHONPATH=str(ROOT), **variables)


@pytest.mark.parametrize("agent", ["ddpg", "ppo"])
def test_a_callback_reaches_every_executor_fails_without_loss_and_stops_the_run(
    machine, launcher, agent, tmp_path
):
    run, callback = RunDirectory(tmp_path), steered.named(steered.RaisesToThree)
    (tmp_path / "fail").touch()
    train = steered.flags(ENDLESS, tmp_path, agent, callback=callback)
    failing = covey(machine, launcher, *train)
    assert failing.wait() == 1 and "ZeroDivisionError: as told" in failing.stderr
    assert saved_steps(tmp_path) >= run.metric_rows("evaluation")[-1]["steps"] >= 100

    (tmp_path / "fail").unlink()
    resumed = covey(machine, launcher, "resume", tmp_path, executors=2)
    assert resumed.wait() == 0, resumed.stderr
    assert "It stopped early: the top wage." in resumed.stdout
    stages = json.loads(run.curriculum_path.read_text())
    assert [stage["env_args"] for stage in stages] == [{"wage": wage} for wage in (1, 2, 3)]
    # The callback sees only the episodes of the present stage, and those pay its wage.
    seen = [x for x in steered.calls(tmp_path) if x["kind"] == "evaluation" and x["trained"]]
    assert [x["trained"] for x in seen] == pytest.approx([x["wage"] for x in seen])
    assert {x["score"] for x in seen} == {10}
    (end,) = final_scores.read(run)
    assert end.stopped == "the top wage"
    assert end.latest.steps == saved_steps(tmp_path) == run.metric_rows("evaluation")[-1]["steps"]
    assert (tmp_path / f"kept-{end.latest.steps}" / "saved_model.pb").exists()
    machine.assert_no_process_is_left()


def test_all_executors_leave_the_old_arguments(machine, launcher, tmp_path):
    callback = steered.named(steered.lowers_the_wage)
    train = steered.flags(6000, tmp_path, "ddpg", callback=callback, log_period=500)
    command = covey(machine, launcher, *train, executors=2)
    assert command.wait() == 0, command.stderr
    run = RunDirectory(tmp_path)
    returns = [row["mean_return"] for row in run.metric_rows("executors") if "mean_return" in row]
    assert (returns[0] > 2, returns[-1]) == (True, pytest.approx(2))
    assert saved_steps(tmp_path) == 6000


@needs("wandb")
def test_a_plateau_ends_a_tracked_run_for_good(machine, launcher, tmp_path, monkeypatch):
    tracked.isolate(monkeypatch, tmp_path)
    run = tmp_path / "run"
    train = [*steered.flags(ENDLESS, run, "ddpg", stop_patience=2, tracker="wandb"), "--resume"]
    ends = []
    for _ in range(2):
        command = covey(machine, launcher, *train, WANDB_MODE="offline")
        assert command.wait() == 0 and "It stopped early" in command.stdout, command.stderr
        ends.append((saved_steps(run), final_scores.read(RunDirectory(run))))
    assert ends[0] == ends[1]
    (record,) = tracked.records("wandb", tmp_path).values()
    assert (record.outcome, record.points) == ("finished", tracked.points_in(run))
    assert record.summary["final/steps"] == saved_steps(run)
    machine.assert_no_process_is_left()
