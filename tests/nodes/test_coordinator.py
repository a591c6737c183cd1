"""A trainer with its executors and its evaluator beside it."""

import concurrent.futures
import re
import signal

import pytest

from covey.errors import NodeError
from covey.experiments.files import load_experiment
from covey.launchers import local
from covey.nodes import coordinator
from covey.nodes.interrupts import Interrupted
from tests.launchers.runs import ENDLESS, NO_TRAINING, wait_for, without_notices
from tests.nodes.threads import launch

STUCK = r", in (step|_ordered)\(\), .*probe.py:\d+ `"


def test_a_local_run_goes_on_with_three_executors_from_its_weights_and_replay(run, capfd):
    before = local.run(run.experiment(400, min_replay_size=200))
    assert before.updates == 24  # 398 finished rows are 396 in blocks: (396 - 200) * 2 // 32 calls.
    learned = run.snapshot_action()
    (run.folder / "traces").unlink()

    after = launch(load_experiment(run.directory, steps=1000, policy_learning_rate=0), 3)

    assert after.steps == run.saved_steps() == run.saved_rows() == after.latest.steps == 1000
    # No second warm-up, and no credit for restored rows. Each executor ends with up to 5 unsent.
    assert 585 * 2 // 32 <= (after.updates - before.updates) / 2 <= 600 * 2 // 32
    traces = run.traces("executor")
    assert {trace["node"] for trace in traces} == {"executor 0", "executor 1", "executor 2"}
    assert len({trace["draw"] for trace in traces}) == 6
    assert [trace["first_action"] for trace in traces] == pytest.approx([learned] * 6, abs=1e-5)
    evaluated = [int(row["steps"]) for row in run.metrics("evaluation")]
    assert evaluated == sorted(set(evaluated)) and len(evaluated) >= 4
    rows = [row for row in run.metrics("executors") if int(row["steps"]) > 400]
    for column in ("trainer_waiting", "executors_waiting"):
        shares = [float(row[column]) for row in rows]
        assert min(shares) >= 0 and 0 < max(shares) <= 1
    assert 0 < max(float(row["weights_lag"]) for row in rows) <= 16
    out, err = capfd.readouterr()
    (change,) = without_notices(err).splitlines()
    assert out == "" and "policy_learning_rate" in change


def test_updates_made_after_the_last_step_are_logged(run):
    # Executors may be two calls ahead, so they spend this budget before the first update.
    result = launch(run.experiment(200, min_replay_size=180, samples_per_insert=2), 1)
    logged = [(int(row["steps"]), int(row["updates"])) for row in run.metrics("trainer")]
    assert logged == [(200, result.updates)] == [(200, 2)]


def test_a_signal_saves_every_step_that_was_played(run):
    def stop_signal():
        return signal.SIGTERM if run.metrics("executors") else 0

    with pytest.raises(Interrupted) as stop:
        launch(run.experiment(ENDLESS, **NO_TRAINING), 2, stop_signal)
    assert 100 <= stop.value.steps == run.saved_steps() == run.saved_rows()


@pytest.mark.parametrize(
    ("stuck", "named"),
    [
        ("executor 1", "executor 1"),
        pytest.param("evaluator", "the evaluator", marks=pytest.mark.full),
    ],
)
def test_a_stall_is_reported_with_the_node_that_is_waited_for(
    run, capfd, monkeypatch, stuck, named
):
    monkeypatch.setattr(coordinator, "_SECONDS_TO_LEAVE", 0)  # The stuck node never leaves.
    run.order(f"hang {stuck}")
    experiment = run.experiment(400, stall_seconds=5, **NO_TRAINING)
    with pytest.raises(NodeError, match=rf"the run stalled: waited \d+ s for {named}{STUCK}"):
        launch(experiment, 2, at_the_end=lambda: run.withdraw(f"hang {stuck}"))
    assert re.search(rf" s for {named}.*\.\n", capfd.readouterr().err)


def test_the_local_launcher_names_a_stalled_executor_too(run, capfd):
    run.order("hang executor 0")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        call = pool.submit(local.run, run.experiment(20, stall_seconds=2, **NO_TRAINING))
        try:
            wait_for(
                lambda: re.search(f" s for executor 0{STUCK}", capfd.readouterr().err), seconds=60
            )
        finally:
            run.withdraw("hang executor 0")
    assert call.result().steps == 20
