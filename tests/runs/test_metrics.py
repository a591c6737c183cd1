import shutil

import pytest

from covey.runs.backups import Backups
from covey.runs.metrics import Metrics
from covey.runs.progress import MetricSizes
from tests.runs.faults import full_disk, killed_at_every_moment


def accumulate(folder):
    # Imported late, because it loads TensorFlow, which the killed processes do without.
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return EventAccumulator(str(folder), purge_orphaned_data=False).Reload()


def curves(accumulator):
    return {
        tag: [(event.step, event.value) for event in accumulator.Scalars(tag)]
        for tag in accumulator.Tags()["scalars"]
    }


def tables(folder):
    return {path.stem: path.read_text() for path in folder.glob("*.csv")}


def metrics_in(folder):
    return Metrics(folder, Backups(folder.parent, warn=lambda message: None))


def resume(run):
    """Logs as a run does that goes on from its checkpoint at step 10."""
    metrics = metrics_in(run / "metrics")
    metrics.cut_back(MetricSizes.model_validate_json((run / "sizes.json").read_text()), 0.0)
    metrics.write("trainer", {"steps": 20, "loss": 0.5, "q": 4})
    metrics.write("evaluation", {"steps": 20, "mean_return": -8.0})
    metrics.write("trainer", {"steps": 30, "loss": 0.25})
    metrics.sizes()


RESUMED_TABLES = {
    "trainer": "steps,loss,q\n10,1.0,\n20,0.5,4\n30,0.25,\n",
    "evaluation": "steps,mean_return\n20,-8.0\n",
}
RESUMED_CURVES = {
    "trainer/loss": [(10, 1.0), (20, 0.5), (30, 0.25)],
    "trainer/q": [(20, 4.0)],
    "evaluation/mean_return": [(20, -8.0)],
}


@pytest.fixture
def run(tmp_path):
    """A run that logged past its checkpoint, and then died."""
    metrics = metrics_in(tmp_path / "run" / "metrics")
    metrics.write("trainer", {"steps": 10, "loss": 1.0})
    (tmp_path / "run" / "sizes.json").write_text(metrics.sizes().model_dump_json())
    metrics.write("trainer", {"steps": 20, "loss": 9.0, "lost": 9.0})
    metrics.write("executors", {"steps": 20, "lost": 9.0})
    return tmp_path / "run"


def test_rows_reach_csv_and_tensorboard_without_a_flush(tmp_path):
    metrics = metrics_in(tmp_path)
    metrics.write("trainer", {"steps": 5, "loss/agent_1_0": 0.5, "loss/agent_10": 2})
    metrics.write("evaluation_episodes", {"steps": 5, "mean_return": -1.5}, tensorboard=False)
    assert tables(tmp_path) == {
        "trainer": "steps,loss/agent_1_0,loss/agent_10\n5,0.5,2\n",
        "evaluation_episodes": "steps,mean_return\n5,-1.5\n",
    }
    assert curves(accumulate(tmp_path)) == {
        "trainer/loss/agent_1_0": [(5, 0.5)],
        "trainer/loss/agent_10": [(5, 2.0)],
    }


def test_a_resumed_run_drops_what_followed_its_checkpoint_even_after_a_move(run):
    for path in (run / "metrics").glob("[!.]*"):
        with path.open("ab") as file:
            file.write(b"3")
    moved = run.rename(run.with_name("moved"))
    resume(moved)
    assert tables(moved / "metrics") == RESUMED_TABLES
    assert curves(accumulate(moved / "metrics")) == RESUMED_CURVES


def test_a_kill_at_any_moment_repeats_and_tears_no_row(run):
    copies = killed_at_every_moment(resume, run)
    assert len(copies) > 20
    for copy in copies:
        assert all(text.endswith("\n") for text in tables(copy / "metrics").values())
        resume(copy)
        assert any("lost" in path.read_text() for path in copy.glob("backups/*/trainer.csv"))
        assert tables(copy / "metrics") == RESUMED_TABLES
        assert curves(accumulate(copy / "metrics")) == RESUMED_CURVES


def test_a_running_tensorboard_sees_the_rows_of_a_resumed_run(run):
    accumulator = accumulate(run / "metrics")
    resume(run)
    assert curves(accumulator.Reload())["trainer/loss"][-2:] == [(20, 0.5), (30, 0.25)]


def test_a_run_without_a_checkpoint_starts_afresh_but_spares_the_users_files(run):
    (run / "metrics" / "mine.csv").write_text("a,b\n")
    before = tables(run / "metrics")
    metrics_in(run / "metrics").cut_back(MetricSizes(), 0.0)
    assert tables(run / "backups/1") | {"mine": "a,b\n"} == before
    assert curves(accumulate(run / "backups/1")) == {}  # Or it would show as another run.
    assert tables(run / "metrics") == {"mine": "a,b\n"}
    assert curves(accumulate(run / "metrics")) == {}


def test_logging_goes_on_after_the_folder_is_deleted(tmp_path):
    metrics = metrics_in(tmp_path / "metrics")
    metrics.write("trainer", {"steps": 10, "loss": 1.0})
    shutil.rmtree(tmp_path / "metrics")
    assert metrics.sizes() == MetricSizes()
    metrics.write("trainer", {"steps": 20, "loss": 0.5})
    assert tables(tmp_path / "metrics") == {"trainer": "steps,loss\n20,0.5\n"}
    assert curves(accumulate(tmp_path / "metrics")) == {"trainer/loss": [(20, 0.5)]}


def test_events_stay_readable_after_a_full_disk(tmp_path):
    metrics = metrics_in(tmp_path)
    with pytest.raises(OSError, match="too large"), full_disk(30):
        metrics.write("trainer", {"steps": 10, "loss": 1.0})
    metrics.write("trainer", {"steps": 20, "loss": 0.5})
    accumulator = accumulate(tmp_path)
    assert curves(accumulator) == {"trainer/loss": [(20, 0.5)]}
    assert accumulator.file_version == 2
