"""A save on the timer runs beside the training."""

import errno
import os
import threading

import pytest

from covey.launchers import local
from covey.runs import checkpoints
from covey.runs.snapshots import Snapshot
from tests.cli.commands import call
from tests.launchers.runs import NO_TRAINING, Run, wait_for
from tests.nodes.threads import launch


@pytest.mark.parametrize("launcher", ["local", "repeatable", "processes"])
def test_a_run_goes_on_while_its_disk_is_slow_and_saves_the_moment_that_it_began(
    launcher, tmp_path, monkeypatch
):
    run, write, moments = Run(tmp_path), checkpoints.write_arrays, []
    save = checkpoints.CheckpointStore.save

    def write_when_the_budget_is_spent(path, arrays):
        wait_for(
            lambda: (
                run.metrics("executors")[-1:] and run.metrics("executors")[-1]["steps"] == "2000"
            ),
            120,
        )
        write(path, arrays)

    def noted(store, *arguments):
        save(store, *arguments)
        moments.append((run.saved_steps(), run.saved_rows()))

    monkeypatch.setattr(checkpoints, "write_arrays", write_when_the_budget_is_spent)
    monkeypatch.setattr(checkpoints.CheckpointStore, "save", noted)
    settings = {"checkpoint_seconds": 1e-6, "repeatable": launcher == "repeatable", **NO_TRAINING}
    experiment = run.experiment(2000, **settings)
    launch(experiment, 1) if launcher == "processes" else local.run(experiment)
    (first_steps, first_rows), *_, last = moments
    assert first_steps < 2000 == last[0]
    if launcher == "local":
        assert (first_rows, last[1]) == (first_steps, 2000)
    assert Snapshot(run.directory).description.steps == 2000


def test_a_save_that_fails_beside_the_training_ends_the_run_and_names_its_file(
    tmp_path, monkeypatch
):
    def fsync(descriptor, real=os.fsync):
        is_saver = threading.current_thread().name.startswith("saver")
        if is_saver and "state-" in os.readlink(f"/proc/self/fd/{descriptor}"):
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    run = Run(tmp_path)
    status, _, err = call(*run.train_arguments(10**9, checkpoint_seconds=0.01, **NO_TRAINING)[2:])
    assert status == 1
    assert f"cannot write {run.directory}/checkpoints/state-000001.npz: Input/output error." in err
