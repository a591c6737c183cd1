import numpy as np
import pytest

from covey.replay import tables
from covey.replay.packing import RowLayout
from covey.replay.seeded_replay import SeededReplay
from tests.replay.parts import drained_ids, numbered_rows, saved_pieces, table_spec, write


def filled(spec, ids, seed=0):
    write(replay := SeededReplay([spec], seed), spec, ids)
    return replay


def sampled(replay, spec, calls=1):
    batches = replay.batches(spec.name)
    return np.array([next(batches)["id"] for _ in range(calls)])


@pytest.mark.parametrize("capacity", [1, 7, 50, 333])
def test_it_samples_whole_rows_uniformly_from_the_newest(capacity):
    spec = table_spec(capacity=capacity, batch_size=100 * capacity)
    batch = next(filled(spec, range(400)).batches(spec.name))
    ids, counts = np.unique(batch["id"], return_counts=True)
    assert batch["id"].shape == (2, 100 * capacity)
    assert ids.tolist() == list(range(400 - capacity, 400))
    assert np.abs(counts - 200).max() < 4.5 * 200**0.5
    np.testing.assert_array_equal(
        batch["view"]["grid"][1], numbered_rows(batch["id"][1])["view"]["grid"]
    )


def test_samples_follow_from_the_seed_the_rows_and_the_number_of_the_call():
    spec = table_spec(capacity=50)
    first, restored = filled(spec, range(130)), SeededReplay([spec], seed=0)
    spec.restore(restored, saved_pieces(first, spec), num_copies=1)
    calls = sampled(first, spec, 2)
    np.testing.assert_array_equal(sampled(restored, spec, 2), calls)
    assert (calls[0] != calls[1]).any()
    assert (sampled(filled(spec, range(130), seed=1), spec) != calls[0]).any()
    assert drained_ids(restored, spec) == []


def test_a_save_reads_the_rows_of_its_moment_however_many_follow():
    spec = table_spec(capacity=20)
    replay = filled(spec, range(30))
    pieces, _ = spec.rows_to_save(replay)
    write(replay, spec, range(30, 100))
    assert [row for piece in pieces for row in piece["id"]] == list(range(10, 30))
    assert drained_ids(replay, spec) == list(range(80, 100))


def test_a_queue_gives_each_row_once_in_order_and_a_save_leaves_them_waiting():
    queue = tables.QueueSpec("queue", RowLayout(numbered_rows([0])), capacity=4, batch_size=4)
    replay = filled(queue, range(11))
    assert sampled(replay, queue).ravel().tolist() == [0, 1, 2, 3]
    assert drained_ids(replay, queue) == list(range(4, 11))
    assert sampled(replay, queue).ravel().tolist() == [4, 5, 6, 7]
