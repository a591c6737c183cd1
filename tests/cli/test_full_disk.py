import pytest

from covey.runs.checkpoints import CheckpointStore
from tests.cli.commands import call, files_in, saved_steps
from tests.runs.faults import full_disk


def size_of(run, pattern):
    (path,) = run.glob(pattern)
    return path.stat().st_size


# A resume that has no steps left only saves, which spares the test a compilation.
@pytest.mark.parametrize("too_large", ["checkpoints/state-*", "snapshots/latest/saved_model.pb"])
def test_a_full_disk_is_named_and_leaves_a_run_that_resumes(stored_run, too_large):
    snapshots, steps = files_in(stored_run / "snapshots"), saved_steps(stored_run)
    assert size_of(stored_run, "checkpoints/state-*") < size_of(stored_run, "snapshots/*/*.pb")
    with full_disk(room=size_of(stored_run, too_large) - 1000):
        status, out, err = call("resume", stored_run)

    assert (status, out) == (1, "")
    named = stored_run / too_large.removesuffix("*").removesuffix("/saved_model.pb")
    assert f"cannot write {named}" in err
    assert "File too large" in err and "Make room, then `covey resume`" in err
    assert files_in(stored_run / "snapshots") == snapshots
    store = CheckpointStore(stored_run / "checkpoints")
    assert store.latest().progress["steps"] == steps
    assert sum(len(piece["valid"]) for piece in store.replay("replay")) == steps
    assert call("resume", stored_run).status == 0
