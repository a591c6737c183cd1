import itertools

import numpy as np
import pytest
import tree

from covey.replay.datasets import make_dataset
from tests.replay.parts import numbered_rows, serving, table_spec, write


def take(replay, spec, calls):
    return list(itertools.islice(make_dataset(replay.client.server_address, spec), calls))


@pytest.mark.parametrize("block_size", [1, 4, 30])
def test_a_call_gets_whole_rows_by_update_and_batch(block_size):
    spec = table_spec(block_size=block_size, batch_size=5, updates_per_call=3)
    with serving(spec) as replay:
        write(replay, spec, range(60))
        shapes = make_dataset(replay.client.server_address, spec).element_spec
        (batches,) = take(replay, spec, 1)
    assert shapes["view"]["grid"].shape.as_list() == [3, 5, 2, 3]  # XLA needs them static.
    rows = tree.map_structure(lambda t: t.numpy().reshape(15, *t.shape[2:]), batches)
    np.testing.assert_equal(rows, numbered_rows(rows["id"]))


def test_a_call_uses_each_row_of_a_sampled_block_once():
    spec = table_spec(block_size=4, batch_size=3, updates_per_call=4)
    with serving(spec) as replay:
        write(replay, spec, range(4))
        (batches,) = take(replay, spec, 1)
    assert np.sort(batches["id"], axis=0).tolist() == [[0] * 3, [1] * 3, [2] * 3, [3] * 3]


@pytest.mark.parametrize(("block_size", "updates"), [(32, 32), (32, 4), (4, 10), (1, 4)])
def test_a_batch_is_as_varied_as_a_uniform_sample(block_size, updates):
    rows, batch = 1248, 128
    spec = table_spec(
        capacity=rows, block_size=block_size, batch_size=batch, updates_per_call=updates
    )
    with serving(spec) as replay:
        write(replay, spec, range(rows))
        ids = np.concatenate([batches["id"] for batches in take(replay, spec, 10)])
    distinct = np.mean([len(set(x)) for x in ids])
    # That is 121.7. One batch deviates by 2.4, so a mean over ten calls by 0.8 at most.
    assert distinct == pytest.approx(rows * (1 - (1 - 1 / rows) ** batch), abs=4.5)


def test_the_newest_rows_are_sampled_evenly_and_older_ones_never():
    spec = table_spec(capacity=8, block_size=2, batch_size=100, updates_per_call=4)
    with serving(spec) as replay:
        write(replay, spec, range(20))
        ids = np.concatenate([batches["id"] for batches in take(replay, spec, 10)])
    counts = np.bincount(ids.ravel())
    assert counts[:12].sum() == 0
    np.testing.assert_allclose(counts[12:], [500] * 8, atol=150)  # Over 7 standard deviations.
