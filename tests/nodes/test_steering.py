"""Callbacks and early stops, in local runs."""

import dataclasses
import json
import sys

import pytest

import covey
from covey.errors import NodeError, UsageError
from covey.experiments import curriculum
from covey.experiments.callbacks import Callback
from covey.experiments.files import experiment_from
from covey.experiments.plan import prepare
from covey.launchers import local
from covey.runs import final_scores, provenance
from covey.runs.directory import RunDirectory
from covey.runs.snapshot_files import SnapshotDescription
from tests.cli.commands import call, refusal, saved_steps
from tests.nodes import repeating, steered
from tests.nodes.steered import calls, flags, named

full = pytest.mark.full


def experiment(directory, steps, agent="untrained", callback=None, **changes):
    made = experiment_from(steered.values(steps, agent, **changes), directory)
    return dataclasses.replace(made, callback=callback)


def column(directory, table, name):
    return [row.get(name) for row in RunDirectory(directory).metric_rows(table)]


def stages(directory):
    stored = json.loads((directory / "curriculum.json").read_text())
    return [(stage["steps"], stage["env_args"]) for stage in stored]


def ends(directory):
    return [(x.latest.steps, x.stopped) for x in final_scores.read(RunDirectory(directory))]


@pytest.mark.parametrize(
    ("agent", "repeatable"),
    [
        ("untrained", False),
        *(pytest.param(x, y, marks=full) for x in ("ddpg", "ppo") for y in (False, True)),
    ],
)
def test_a_curriculum_changes_training_and_not_evaluation_and_survives_a_resume(
    tmp_path, agent, repeatable
):
    first = flags(200, tmp_path, agent, callback=named(steered.Raises), repeatable=repeatable)
    assert call(*first).status == 0
    status, _, err = call("resume", tmp_path, "--steps=400")
    assert status == 0 and "steered.py:Raises as the callback. Its files are as" in err

    seen = [x for x in calls(tmp_path) if x["kind"] != "save"]
    assert [(x["kind"], x["steps"], x["evaluations"]) for x in seen] == [
        ("start", 0, None),
        *(("evaluation", 100 * n, n) for n in (1, 2, 3, 4)),
    ]
    assert [x["trained"] for x in seen[1:]] == pytest.approx([1, 2, 3, 4])
    assert stages(tmp_path) == [(100 * n, {"wage": n + 1}) for n in range(5)]
    wages = [1, 1, 2, 2, 3, 3, 4, 4]
    assert column(tmp_path, "executors", "mean_return") == pytest.approx(wages)
    assert column(tmp_path, "executors", "env_args/wage") == wages
    assert (
        [x["score"] for x in seen[1:]] == column(tmp_path, "evaluation", "mean_return") == [10] * 4
    )
    record = provenance.read(RunDirectory(tmp_path))
    assert (record.config["env_args"], record.changes) == ({}, [])
    assert [SnapshotDescription.read(tmp_path / f"kept-{x}").steps for x in (200, 400)] == [
        200,
        400,
    ]
    if agent != "untrained":
        # Each stage's rows count towards the updates, as those of one long stage would.
        least = {"ddpg": 70, "ppo": 400 // 14}[agent]
        assert column(tmp_path, "trainer", "updates")[-1] >= least


@full
def test_a_resume_without_the_callback_trains_on_the_runs_own_arguments(tmp_path):
    assert call(*flags(100, tmp_path, callback=named(steered.Raises))).status == 0
    assert call("resume", tmp_path, "--steps=200", "--set=callback=none").status == 0
    assert column(tmp_path, "executors", "mean_return") == pytest.approx([1, 1, 10, 10])
    assert stages(tmp_path)[-1] == (100, {})
    assert "callback" not in provenance.read(RunDirectory(tmp_path)).config


@full
@pytest.mark.parametrize("agent", ["ddpg", "ppo"])
def test_a_repeatable_curriculum_is_the_same_however_it_is_stopped(tmp_path, agent):
    def made(name):
        given = {"env_args": {"effort": 1.0}, "evaluation_period": 94}  # In mid-episode.
        return repeating.repeatable(experiment(tmp_path / name, 400, agent, promotes, **given))

    local.run(made("whole"))
    repeating.run_with_stops(made("stopped"), 47, 0, 1, 30, 16, 3)
    assert repeating.differences(tmp_path / "whole", tmp_path / "stopped") == []
    assert stages(tmp_path / "whole") == stages(tmp_path / "stopped")
    assert len(stages(tmp_path / "whole")) == 5


def promotes(run):
    run.change_env_args(wage=run.training["mean_return"] + 1)


def test_a_callback_that_raises_loses_nothing_and_is_called_again(tmp_path):
    (tmp_path / "fail").touch()
    status, _, err = call(*flags(200, tmp_path, callback=named(steered.Raises)))
    assert status == 1
    assert "the callback failed:" in err and 'raise ZeroDivisionError("as told")' in err
    assert (saved_steps(tmp_path), stages(tmp_path), ends(tmp_path)) == (
        100,
        [(0, {"wage": 1})],
        [],
    )

    (tmp_path / "fail").unlink()
    assert call("resume", tmp_path).status == 0
    seen = [(x["steps"], x["evaluations"]) for x in calls(tmp_path) if x["kind"] == "evaluation"]
    assert seen == [(100, 1), (100, 1), (200, 2)]
    assert column(tmp_path, "evaluation", "steps") == [100, 200]
    assert column(tmp_path, "executors", "mean_return") == pytest.approx([1, 1, 2, 2])


class FailsAtSave(Callback):
    def on_save(self, run):
        raise KeyError("hunter2hunter2")


@full
@pytest.mark.parametrize(
    ("callback", "error", "words"),
    [
        (steered.widens, UsageError, r"cannot train with width=3: group 'agent' observes .*3.*2"),
        (lambda run: sys.exit(0), NodeError, "SystemExit: 0"),
        (lambda run: run.state.update(file=sys.stdin), UsageError, "run.state may hold only"),
        (FailsAtSave, NodeError, "KeyError: '<hidden by Covey>'"),
    ],
)
def test_other_failures_are_named_once_the_run_is_saved(tmp_path, callback, error, words):
    secret = {"env_args": {"api_key": "hunter2hunter2"}}
    with pytest.raises(error, match=words):
        local.run(experiment(tmp_path, 100, callback=callback, **secret))
    assert saved_steps(tmp_path) == 100 and not (tmp_path / "curriculum.json").exists()


def test_arguments_that_the_run_cannot_go_on_with_are_refused(tmp_path):
    plan = prepare(experiment(tmp_path, 100))
    curriculum.require_fit(plan, {"wage": 3})
    for arguments, words in [
        ({"width": 3}, "spaces must stay as they are"),
        ({"wages": 3}, "wages"),
        ({"wage": "high"}, "cannot train with wage=high"),
        ({"wage": float("nan")}, "reward"),
        ({"wage": print}, "cannot store"),
        ({"api_key": "hunter2hunter2"}, "^a callback cannot change api_key, which holds a cred"),
    ]:
        with pytest.raises(UsageError, match=words):
            curriculum.require_fit(plan, arguments)


class Misspelt(Callback):
    def on_eval(self, run): ...


class Needy(steered.Raises):
    def __init__(self, levels): ...


class Deaf(Callback):
    def on_save(self): ...


@pytest.mark.parametrize(
    ("callback", "words"),
    [
        (Misspelt, "none of the methods on_start, on_evaluation, on_save"),
        (Needy, "name an instance"),
        (Deaf(), "on_save should take self and the run"),
        (lambda: None, "one argument"),
        ([steered.widens], "unlike list"),
        (dict, "unlike dict"),
    ],
)
def test_what_is_no_callback_is_refused_at_once(callback, words):
    with pytest.raises(UsageError, match=words):
        covey.Experiment(agent=None, environment_factory="spread", callback=callback)


@full
def test_a_callback_without_a_name_is_asked_for(tmp_path):
    local.run(experiment(tmp_path, 100, callback=lambda run: None))
    assert "--set callback=file.py:NAME" in refusal("resume", tmp_path, "--steps=200")


def test_a_plateau_ends_the_run_until_the_setting_changes(tmp_path):
    command = [*flags(1000, tmp_path, stop_patience=1), "--resume"]
    reason = "mean_return has not improved in 1 evaluation, and stop_patience is 1"
    for _ in range(2):
        status, out, _ = call(*command)
        assert status == 0 and f"It stopped early: {reason}." in out
        assert (saved_steps(tmp_path), ends(tmp_path)) == (200, [(200, reason)])

    assert call("resume", tmp_path, "--set=stop_patience=3").status == 0
    assert [(steps, bool(why)) for steps, why in ends(tmp_path)] == [(200, False), (400, True)]
    assert provenance.read(RunDirectory(tmp_path)).changes == []


@full
@pytest.mark.parametrize(("agent", "repeatable"), [("ddpg", False), ("ppo", False), ("ddpg", True)])
def test_a_target_ends_the_run_as_a_finished_one(tmp_path, agent, repeatable):
    result = local.run(experiment(tmp_path, 1000, agent, stop_at=10, repeatable=repeatable))
    assert result.stopped == "mean_return was 10 at 100 steps, and stop_at is 10"
    assert (result.steps, result.latest.score, ends(tmp_path)) == (100, 10, [(100, result.stopped)])
    assert local.run(covey.load_experiment(tmp_path, steps=2000)) == result

    result = local.run(covey.load_experiment(tmp_path, steps=300, stop_at="never"))
    assert (result.stopped, ends(tmp_path)) == (None, [(100, None), (300, None)])


@full
def test_a_target_that_is_met_only_at_the_end_is_no_early_stop_until_the_budget_grows(tmp_path):
    assert local.run(experiment(tmp_path, 100, stop_at=10)).stopped is None
    result = local.run(covey.load_experiment(tmp_path, steps=300))
    assert ends(tmp_path) == [(100, result.stopped)] and result.stopped


@full
def test_a_callbacks_stop_holds_for_a_requeue_but_not_for_a_new_total(tmp_path):
    def requeued(steps):
        return call(*flags(steps, tmp_path, callback=named(steered.stops_at_200)), "--resume")

    for outcome in (requeued(1000), requeued(1000), requeued(900), call("resume", tmp_path)):
        assert outcome.status == 0 and "It stopped early: that will do." in outcome.out
    assert ends(tmp_path) == [(200, "that will do")]
    assert call("resume", tmp_path, "--steps=300").status == 0
    assert ends(tmp_path) == [(200, None), (300, None)]


@full
@pytest.mark.parametrize("repeatable", [False, True])
def test_a_stop_at_a_save_ends_with_an_evaluation_of_the_last_weights(tmp_path, repeatable):
    timed = {"checkpoint_seconds": 1e-6, "evaluation_period": 10**9, "repeatable": repeatable}
    result = local.run(experiment(tmp_path, 10**9, "ddpg", steered.StopsAtSave(), **timed))
    assert result.stopped == "it is saved"
    assert column(tmp_path, "evaluation", "steps") == [result.steps] == [saved_steps(tmp_path)]
    manifest = json.loads((tmp_path / "checkpoints" / "checkpoint.json").read_text())
    assert manifest["progress"]["steering"]["memory"] == {"saves": 2}
