import shutil

import numpy as np
import tree

import covey
from covey.replay.packing import joined_rows
from covey.replay.tables import Pacing
from covey.runs.checkpoints import CheckpointStore
from tests.conformance.watched_run import run_watched


def assert_equal_arrays(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, err_msg=name)


def stored_rows(store, table):
    return tree.map_structure(lambda *pieces: np.concatenate(pieces), *store.replay(table))


def real_rows(store, table):
    """For a second table, which may be an empty queue, or one that a resume has padded."""
    layout = table.layout
    rows = joined_rows(layout.padding(0), *map(layout.pack_named, store.replay(table.name)))
    return layout.named(tuple(x[layout.real(rows)] for x in rows))


def test_a_resumed_run_holds_all_that_the_first_did(run, tmp_path):
    copy = shutil.copytree(run.directory, tmp_path / "moved")
    resumed = run_watched(covey.load_experiment(copy))

    assert resumed.builder.config == run.builder.config
    assert_equal_arrays(resumed.state, run.state)
    assert resumed.result.updates == run.result.updates > 0
    assert (resumed.result.latest, resumed.result.best) == (run.result.latest, run.result.best)
    before, after = (CheckpointStore(path / "checkpoints") for path in (run.directory, copy))
    assert_equal_arrays(after.latest().arrays, before.latest().arrays)
    first, *others = run.builder.make_tables(run.trainer.policy.spec)
    assert_equal_arrays(stored_rows(after, first.name), stored_rows(before, first.name))
    for table in others:
        assert_equal_arrays(real_rows(after, table), real_rows(before, table))
    for table in run.directory.glob("metrics/*.csv"):
        assert (copy / "metrics" / table.name).read_text() == table.read_text()


def test_every_step_is_saved_once_unless_it_has_left_a_queue(run):
    table, *_ = run.builder.make_tables(run.trainer.policy.spec)
    rows = stored_rows(CheckpointStore(run.directory / "checkpoints"), table.name)
    taken = table.batch_size * table.steps_per_row if table.pacing is Pacing.ROLLOUTS else 0
    assert rows["valid"].sum() + taken * run.result.updates == run.result.steps


def test_the_checkpoint_holds_all_that_an_update_depends_on(run):
    first = run.state_after(run.batches)
    for _ in range(3):  # Moves whatever a restore would miss.
        run.trainer.learn_from(run.batches)
    assert_equal_arrays(run.state_after(run.batches), first)
    assert first["updates"] > run.state["updates"]
