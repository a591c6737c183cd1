"""One run that is killed in a save, moved, stopped with Ctrl-C, and then finished."""

import shlex
import signal
import types

import numpy as np
import pytest
from tensorboard.backend.event_processing import event_accumulator

import covey
from covey.runs import final_scores
from covey.runs.checkpoints import CheckpointStore
from covey.runs.directory import RunDirectory
from tests.cli.commands import (
    TINY,
    call,
    finish,
    metric_rows,
    saved_steps,
    spawn,
    started,
    wait_until,
)

pytestmark = pytest.mark.xdist_group("interruptions")

ENDLESS = [
    *("train", "ddpg", "--env", "recall", "--steps", "1e9", *TINY),
    *("--set=log_period=50", "--set=evaluation_period=200", "--set=checkpoint_seconds=0.2"),
]


def is_saving(run):
    return any(run.glob("checkpoints/.saving-*"))


def has_trained(run):
    return (run / "metrics" / "trainer.csv").exists() and saved_steps(run) >= 200


def stop_when(condition, process):
    """Freezes the process at a moment when `condition` holds."""

    def frozen():
        if not condition():
            return False
        process.send_signal(signal.SIGSTOP)
        if condition():
            return True
        process.send_signal(signal.SIGCONT)
        return False

    wait_until(frozen, process)


def stop_with(number, run, *flags):
    """Resumes with no timed saves, and sends a signal once the run has got further."""
    before = saved_steps(run)
    with started("resume", run, "--set=checkpoint_seconds=1e6", *flags) as process:
        wait_until(lambda: logged_steps(run) > before + 1000, process)
        process.send_signal(number)
        return finish(process)


def logged_steps(run):
    rows = metric_rows(run, "executors")
    return int(rows[-2]["steps"]) if len(rows) > 1 else 0  # The last may be half written.


def assert_whole(run):
    """Every step is once in replay and in the metrics, and Adam has counted every update."""
    store, steps = CheckpointStore(run / "checkpoints"), saved_steps(run)
    assert sum(len(piece["valid"]) for piece in store.replay("replay")) == steps
    arrays = store.latest().arrays
    assert arrays["critic_optimiser/step"] == arrays["updates"] > 0
    for table in ("executors", "trainer", "evaluation"):
        rows = metric_rows(run, table)
        assert all(None not in (*row, *row.values()) for row in rows), f"{table} is torn"
        for column in {"steps", "updates"} & rows[0].keys():
            assert (np.diff([int(row[column]) for row in rows]) > 0).all(), (table, column)
    logged = [int(row["steps"]) for row in metric_rows(run, "executors")]
    assert logged[-1] == steps and np.diff(logged).max() <= 50
    events = event_accumulator.EventAccumulator(str(run / "metrics"), {"scalars": 0}).Reload()
    assert [event.step for event in events.Scalars("executors/episodes")] == logged


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interruptions")
    told = types.SimpleNamespace(run=folder / "moved [and] renamed")
    first = folder / "first"
    with started(*ENDLESS, "--out", first) as process:
        wait_until(lambda: has_trained(first), process)
        told.rivals = [call(*x, first, "--steps=10") for x in (["resume"], [*ENDLESS, "--out"])]
        stop_when(lambda: is_saving(first), process)
        process.kill()
    told.steps_at_kill = saved_steps(first)
    told.replay_at_kill = list(CheckpointStore(first / "checkpoints").replay("replay"))
    first.rename(told.run)
    told.interrupted = stop_with(signal.SIGINT, told.run)
    told.steps_at_interrupt = saved_steps(told.run)
    told.finished = call("resume", told.run, "--steps", told.steps_at_interrupt + 100)
    return told


def test_a_second_process_is_refused_while_the_first_lives(story):
    for status, out, err in story.rivals:
        assert (status, out) == (2, "")
        assert "in use by another process" in err


def test_ctrl_c_saves_and_says_how_to_go_on(story):
    status, out, err = story.interrupted
    assert (status, out) == (130, "")
    assert story.steps_at_interrupt > story.steps_at_kill
    assert f"stopped at {story.steps_at_interrupt:,} steps" in err
    assert shlex.split(err.splitlines()[-1]) == ["covey", "resume", str(story.run)]
    others = [line for line in err.splitlines()[:-2] if " steps, " not in line]
    assert [line for line in others if "the metrics are written anew" not in line] == [
        "covey: it trains on the CPU.",
        "covey: got SIGINT. Saving, and then stopping.",
    ]


def test_the_run_ends_whole_with_the_replay_from_before_the_kill(story):
    assert story.finished.status == 0, story.finished.err
    assert saved_steps(story.run) == story.steps_at_interrupt + 100
    assert_whole(story.run)
    kept = CheckpointStore(story.run / "checkpoints").replay("replay")
    for before, after in zip(story.replay_at_kill, kept, strict=False):
        np.testing.assert_array_equal(after["action/agent"], before["action/agent"])
    assert list(story.run.rglob("*.covey-scratch")) == []


def test_it_ends_with_its_score_and_a_next_command_that_works(story):
    *_, score, _, command = story.finished.out.splitlines()
    (scores,) = final_scores.read(RunDirectory(story.run))
    last = np.mean(scores.latest.episodes["mean_return"])
    assert score.startswith(f"Mean return {last:.4g} over 100 ")
    program, *arguments = shlex.split(command)
    assert program == "covey" and f"mean return {last:.4g} " in call(*arguments).out
    best = covey.evaluate(story.run / "snapshots/best")["mean_return"]
    assert np.mean(scores.best.episodes["mean_return"]) == pytest.approx(best, rel=1e-4)


def test_the_best_snapshot_is_that_of_the_best_evaluation(story):
    best = max(metric_rows(story.run, "evaluation"), key=lambda row: float(row["mean_return"]))
    assert f'"steps": {best["steps"]},' in (story.run / "snapshots/best/covey.json").read_text()


@pytest.mark.full
@pytest.mark.parametrize("moment", ["run.json", "metrics/trainer.csv", "snapshots/.*-scratch"])
def test_a_kill_at_other_moments_and_then_sigterm(moment, tmp_path):
    with started(*ENDLESS, "--out", tmp_path) as process:
        stop_when(lambda: any(tmp_path.glob(moment)), process)
        process.kill()
    assert spawn("resume", tmp_path, "--steps", saved_steps(tmp_path) + 400).status == 0
    assert stop_with(signal.SIGTERM, tmp_path, "--steps=1e9").status == 143
    assert_whole(tmp_path)
