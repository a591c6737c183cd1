import numpy as np
import pytest

from covey.replay import quiet, tables
from covey.runs.checkpoints import Checkpoint, CheckpointStore
from tests.replay.parts import drained_ids, numbered_rows, saved_pieces, serving, table_spec, write


def test_a_drain_gives_each_row_once_and_leaves_the_table_alone():
    spec = table_spec(block_size=4)
    with serving(spec) as replay:
        assert drained_ids(replay, spec) == []
        write(replay, spec, range(6))
        assert drained_ids(replay, spec) == list(range(6))
        write(replay, spec, range(6, 9))
        assert drained_ids(replay, spec) == [6, 7, 8]
        assert drained_ids(replay, spec) == []
        assert replay.size(spec.name) == 3


def test_a_large_replay_is_drained_in_pieces(monkeypatch):
    spec = table_spec(block_size=4)
    monkeypatch.setattr(tables, "_PIECE_BYTES", 7 * spec.layout.row_bytes)
    with serving(spec) as replay:
        write(replay, spec, range(19))
        pieces = [piece["id"].tolist() for piece in saved_pieces(replay, spec)]
    assert pieces == [list(range(8)), list(range(8, 16)), [16, 17, 18]]


@pytest.mark.parametrize(("before", "after"), [(4, 1), (1, 5)])
def test_replay_survives_a_checkpoint_and_a_new_block_size(tmp_path, before, after):
    old, new = table_spec(block_size=before), table_spec(block_size=after)
    store = CheckpointStore(tmp_path)
    with serving(old) as replay:
        for ids in (range(7), range(7, 13)):
            write(replay, old, ids)
            store.save(Checkpoint({}, {}), {old.name: saved_pieces(replay, old)}, {old.name: 11})
    with serving(new) as replay:
        assert new.restore(replay, store.replay(new.name), num_copies=4) == 11
        assert drained_ids(replay, new) == []  # The next checkpoint must not hold them twice.
        # Reverb's sampler takes no seed. 500 samples miss one of 11 items once in 10^19 runs.
        blocks = list(quiet.sample(replay.client, new.name, 500))
    rows = new.layout.named(tuple(map(np.concatenate, zip(*blocks, strict=True))))
    real = rows["valid"][:, 0]
    assert set(rows["id"][real].tolist()) == set(range(2, 13))
    expected = numbered_rows(rows["id"][real])
    np.testing.assert_array_equal(rows["view/grid"][real], expected["view"]["grid"], strict=True)
    np.testing.assert_array_equal(rows["odd"][real], expected["odd"], strict=True)


def test_rows_that_come_during_a_save_are_left_for_the_next():
    spec = table_spec(block_size=4)
    with serving(spec) as replay:
        write(replay, spec, range(8))
        pieces, _ = spec.rows_to_save(replay)
        write(replay, spec, range(8, 12))
        assert [row for piece in pieces for row in piece["id"]] == list(range(8))
        assert drained_ids(replay, spec) == [8, 9, 10, 11]
