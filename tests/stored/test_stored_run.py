"""A run from an earlier Covey still works. `make.py` says when to replace it."""

import json

import pytest

from covey.runs.checkpoints import CheckpointStore
from tests.cli.commands import call, files_in, metric_rows, saved_steps
from tests.stored.make import RUN, STEPS


def test_it_resumes_and_trains_on(stored_run):
    before = CheckpointStore(stored_run / "checkpoints").latest().arrays["updates"]
    status, _, err = call("resume", stored_run, "--steps", 2 * STEPS)
    assert status == 0, err
    assert saved_steps(stored_run) == 2 * STEPS
    assert CheckpointStore(stored_run / "checkpoints").latest().arrays["updates"] > before > 0
    assert metric_rows(stored_run, "evaluation")[:-1] == metric_rows(RUN, "evaluation")


def test_its_snapshot_scores_what_its_checkpoint_does(stored_run):
    def score():
        return json.loads(call("evaluate", stored_run, "--json", "--episodes=5").out)["mean_return"]

    as_stored = score()
    assert call("resume", stored_run).status == 0  # Exports the weights through today's networks.
    assert score() == pytest.approx(as_stored, rel=1e-4)


def test_it_is_small_and_names_no_path_of_the_machine_that_made_it():
    contents = b"".join(files_in(RUN).values())
    assert len(contents) < 150_000
    assert not any(path in contents for path in (b"/home/", b"/tmp/", b"site-packages", b"/stored"))
