"""The arithmetic of priorities, and prioritised tables in Reverb and in the seeded replay."""

import contextlib
from typing import NamedTuple

import numpy as np
import pytest
import tree

from covey.errors import NonFiniteError
from covey.replay.packing import RowLayout
from covey.replay.priorities import (
    Prioritiser,
    RowErrors,
    Sampled,
    importance_weights,
    priorities_of,
)
from covey.replay.seeded_replay import SeededReplay
from covey.replay.tables import REPLAY, PrioritisedSpec
from covey.types import SAMPLED
from tests.replay.parts import saved_pieces, serving


class Rows(NamedTuple):
    id: np.ndarray
    valid: np.ndarray
    extras: dict


def rows_of(ids):
    ids = np.array(ids, np.int32)
    return Rows(ids, np.ones((len(ids), 1), bool), {"negated": -ids})


def prioritised_spec(**changes):
    """A call misses one of four level items less than once in 10^15."""
    sizes = {
        "capacity": 100,
        "block_size": 1,
        "min_size": 1,
        "samples_per_insert": 1.0,
        "batch_size": 64,
        "updates_per_call": 2,
        "priority_exponent": 1.0,
        "importance_exponent": 1.0,
    }
    return PrioritisedSpec(REPLAY, RowLayout(rows_of([0])), **sizes | changes)


def single_errors(sizes):
    """Returns the errors of rows that have one each."""
    sizes = np.array(sizes, float)
    return RowErrors(sizes, sizes, np.ones_like(sizes))


class Table:
    def __init__(self, replay, spec):
        self.replay, self.spec, self.prioritiser = replay, spec, spec.prioritiser(replay)

    def write(self, ids):
        with contextlib.closing(self.replay.writer(REPLAY)) as writer:
            writer.write(self.spec.layout.pack(rows_of(ids)))
        return self

    def draw(self):
        """Returns a call's rows from a new sampler, as an old one has drawn ahead."""
        with contextlib.closing(self.replay.batches(REPLAY)) as batches:
            return tree.map_structure(np.array, next(batches))

    def report(self, rows, sizes_by_id):
        self.prioritiser.update(rows.extras[SAMPLED], single_errors(np.take(sizes_by_id, rows.id)))

    def assert_probabilities(self, odds_by_id):
        """Returns the rows that it has checked."""
        rows, expected = self.draw(), np.array(odds_by_id) / sum(odds_by_id)
        np.testing.assert_allclose(rows.extras[SAMPLED].probability, expected[rows.id], 1e-6)
        return rows


@contextlib.contextmanager
def seeded(spec):
    yield SeededReplay([spec], seed=0)


@pytest.fixture(params=[serving, seeded], ids=["reverb", "seeded"])
def new_table(request):
    with contextlib.ExitStack() as stack:

        def opened(**changes):
            spec = prioritised_spec(**changes)
            return Table(stack.enter_context(request.param(spec)), spec)

        yield opened


def recording(initial_exponent=1.0):
    """Returns a prioritiser, and the list of its writes as {key: priority}."""
    writes = []

    def store(keys, priorities):
        assert len(set(keys)) == len(keys)
        writes.append(dict(zip(keys.tolist(), priorities.tolist(), strict=True)))

    return Prioritiser(store, initial_exponent), writes


def stored_for(*calls):
    """Returns what is written after each call, whose rows have the keys 0, 1, ..."""
    prioritiser, writes = recording()
    for sizes in calls:
        keys = np.arange(len(sizes), dtype=np.uint64)[None]
        prioritiser.update(Sampled(keys, np.ones(keys.shape)), single_errors([sizes]))
    return [[*written.values()] for written in writes]


def test_each_batch_of_a_call_has_its_own_largest_weight():
    weights = importance_weights(np.array([[0.01, 0.04, 0.25], [0.36, 0.09, 0.16]]), 0.5)
    np.testing.assert_allclose(weights, [[1, 1 / 2, 1 / 5], [1 / 2, 1, 3 / 4]], 1e-6)
    assert weights.dtype == np.float32


@pytest.mark.parametrize(
    ("initial", "progress", "weight"),
    [(0.4, 0, 2**-4), (0.4, 0.5, 2**-7), (0.4, 1, 2**-10), (0, 0, 1), (1, 0.3, 2**-10)],
)
def test_the_importance_exponent_rises_evenly_to_one(initial, progress, weight):
    sampled = Sampled(np.uint64([[0, 1]]), np.array([[2**-11, 2**-1]]))
    weights = recording(initial)[0].weights(sampled, progress)
    np.testing.assert_allclose(weights, [[1, weight]], 1e-6)


@pytest.mark.parametrize(
    "rows",
    [[(3, 4, 2)], [(1, 1, 1), (3, 3, 1)], [(0, 0, 0), (3, 3, 1), (0, 0, 0), (1, 1, 1)]],
    ids=["a sequence", "a block", "a padded block"],
)
def test_errors_of_1_and_3_give_a_priority_of_2_9(rows):
    errors = RowErrors(*np.array(rows, float).T)
    assert priorities_of(np.zeros(len(rows), np.uint64), errors)[1] == pytest.approx([2.9])


def test_a_call_writes_once_and_takes_the_mean_over_all_steps_of_a_key():
    first, second = 2**64 - 1, 2**64 - 2  # One float64 stands for both.
    keys = np.array([[first, second], [second, first]], np.uint64)
    # The first has the errors (1, 1, 1) and (5), and the second (10) and (2, 6).
    errors = RowErrors(*np.array([[[1, 10], [6, 5]], [[3, 10], [8, 5]], [[3, 1], [2, 1]]], float))
    prioritiser, writes = recording()
    prioritiser.update(Sampled(keys, np.ones((2, 2))), errors)
    assert writes == [pytest.approx({first: 4.7 / 9.6, second: 1})]


def test_priorities_are_shares_of_the_largest_yet():
    stored = stored_for([1, 4], [1, 2], [2, 8])
    np.testing.assert_allclose(stored, [[1 / 4, 1], [1 / 4, 1 / 2], [1 / 4, 1]])


def test_errors_that_are_all_zero_from_the_start_get_the_floor():
    np.testing.assert_allclose(stored_for([0, 0], [0, 1e-9]), [[1e-6, 1e-6], [1e-6, 1]])


@pytest.mark.parametrize("broken", [np.nan, np.inf])
def test_a_priority_that_is_not_finite_is_rejected(new_table, broken):
    table = new_table().write([0, 1])
    rows = table.draw()
    with pytest.raises(NonFiniteError):
        table.report(rows, [1, broken])
    table.report(rows, [1, 3])
    table.assert_probabilities([1, 3])


def test_priorities_of_1_and_3_give_the_worked_probabilities_and_weights(new_table):
    table = new_table().write([0, 1])
    table.report(table.draw(), [1, 3])
    rows = table.assert_probabilities([1 / 4, 3 / 4])
    weights = table.prioritiser.weights(rows.extras[SAMPLED], progress=0.0)
    np.testing.assert_allclose(weights, np.array([1, 1 / 3])[rows.id], 1e-6)


@pytest.mark.parametrize(("exponent", "odds"), [(0.5, [1, 2, 3, 4]), (0, [1, 1, 1, 1])])
def test_items_are_drawn_in_proportion_to_one_power_of_their_priority(new_table, exponent, odds):
    table = new_table(priority_exponent=exponent, batch_size=1000).write(range(4))
    table.report(table.draw(), [1, 4, 9, 16])
    ids = table.assert_probabilities(odds).id.ravel()
    # Over 5 standard deviations. A second power of 0.5 would move the last by 0.075.
    np.testing.assert_allclose(np.bincount(ids) / 2000, np.divide(odds, sum(odds)), atol=0.06)


@pytest.mark.parametrize("updates", [2, 6, 7])
def test_each_row_comes_with_the_key_and_the_probability_of_its_block(new_table, updates):
    table = new_table(block_size=3, updates_per_call=updates, batch_size=256).write(range(12))
    size = 1 if isinstance(table.replay, SeededReplay) else 3  # Its blocks are single rows.
    item_of = np.arange(12) // size
    table.report(table.draw(), 1 + item_of)
    rows = table.draw()
    keys, probabilities = rows.extras[SAMPLED]
    items = item_of[rows.id]

    assert (keys.dtype, keys.shape) == (np.uint64, (updates, 256))
    pairs = set(zip(keys.ravel().tolist(), items.ravel().tolist(), strict=True))
    assert len(pairs) == len(np.unique(keys)) == len(np.unique(items))
    np.testing.assert_allclose(probabilities, (1 + items) / (1 + item_of[::size]).sum(), 1e-6)
    np.testing.assert_array_equal(rows.extras["negated"], -rows.id)


def test_the_errors_of_an_item_that_was_drawn_twice_are_merged(new_table):
    table = new_table().write([0, 1])
    rows = table.draw()
    first, second = (rows.extras[SAMPLED].key[rows.id == x][0] for x in (0, 1))
    sampled = Sampled(np.array([[first, second], [first, second]]), np.full((2, 2), 0.5))
    table.prioritiser.update(sampled, single_errors([[3, 2], [1, 2]]))
    table.assert_probabilities([2.9, 2])


def test_the_errors_of_items_that_have_left_change_no_others(new_table):
    table = new_table(capacity=4).write(range(4))
    rows = table.draw()
    table.write([4, 5])
    table.report(rows, [1, 2, 8, 4])
    table.assert_probabilities([0, 0, 8, 4, 8, 8])


def test_an_item_keeps_its_priority_while_older_ones_leave(new_table):
    table = new_table(capacity=4).write(range(4))
    table.report(table.draw(), [8, 1, 2, 4])
    table.write([4]).assert_probabilities([0, 1, 2, 4, 8])


def test_an_item_without_an_error_is_still_drawn(new_table):
    table = new_table(priority_exponent=1 / 6).write([0, 1])
    table.report(table.draw(), [0, 5])
    assert 0 in np.concatenate([table.assert_probabilities([0.1, 1]).id for _ in range(2)])


def test_a_new_item_has_the_largest_priority_yet(new_table):
    table = new_table(priority_exponent=0.5).write([0, 1])
    rows = table.draw()
    table.report(rows, [4, 25])
    table.report(rows, [4, 9])
    table.write([2]).assert_probabilities([2, 3, 5])


def test_restored_items_are_level_with_each_other_and_with_new_ones(new_table):
    table, restored = new_table().write(range(3)), new_table()
    table.report(table.draw(), [1, 5, 9])
    restored.spec.restore(restored.replay, saved_pieces(table.replay, table.spec), num_copies=1)
    assert set(restored.write([3]).assert_probabilities([1, 1, 1, 1]).id.flat) == {0, 1, 2, 3}


def test_an_item_without_a_counted_error_is_neither_favoured_nor_forgotten():
    keys, sizes = np.uint64([5, 6, 7]), np.float32([1, 0, 3])
    found = priorities_of(keys, RowErrors(sizes, sizes, np.float32([1, 0, 1])))
    assert found[1] == pytest.approx([1, 2, 3])
    assert priorities_of(keys, RowErrors(*np.zeros((3, 3))))[0].size == 0
