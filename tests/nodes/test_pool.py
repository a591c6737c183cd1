"""Self-play's snapshots: how they are scored, drawn, thinned, saved and published."""

import collections
import contextlib

import numpy as np
import pytest
import reverb

from covey.nodes.control import POOL, POOL_PROBABILITIES
from covey.nodes.pool import PoolPublisher, PublishedPool, SnapshotPool
from covey.replay import latest, server
from covey.runs.checkpoints import Checkpoint, CheckpointStore

SHARES = np.array([64, 25, 4]) / 93  # For scores of 0.2, 0.5 and 0.8.


def weights_at(steps):
    """More than ten arrays, as "10" sorts before "2". Some are scalars or integers."""
    matrices = [np.full((i + 1, 2), steps + i / 16, np.float32) for i in range(11)]
    return [np.float32(steps), np.array([steps], np.int64), *matrices]


def assert_weights_of(steps, weights):
    for found, expected in zip(weights, weights_at(steps), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def pool_of(*steps, size=20, prioritised=True):
    pool = SnapshotPool(size, period=10, prioritised=prioritised)
    for count in steps:
        pool.add(count, weights_at(count))
    return pool


def scored(**arguments):
    pool = pool_of(1, 10, 100, **arguments)  # Each number begins as the one before it does.
    pool.record([(1, 0.2), (100, 0.8)])  # The other is a stranger.
    return pool


def shares_drawn(pool, count):
    rng, drawn = np.random.default_rng(0), collections.Counter()
    for _ in range(count):
        steps, weights = pool.draw(rng)
        assert weights[0] == steps
        drawn[steps] += 1 / count
    return [drawn[x] for x in (1, 10, 100)]


def test_hard_opponents_are_drawn_by_the_square_of_the_learners_losses():
    np.testing.assert_allclose(scored().probabilities, SHARES)
    np.testing.assert_allclose(shares_drawn(scored(), 3000), SHARES, atol=0.025)


def test_a_plain_pool_ignores_the_scores():
    np.testing.assert_allclose(scored(prioritised=False).probabilities, 1 / 3)


def test_a_pool_that_is_always_beaten_is_drawn_uniformly():
    pool = pool_of(0, 10)
    pool.record([(0, 1.0)] * 7 + [(10, 1.0)] * 300)
    assert pool.probabilities.tolist() == [0.5, 0.5]


def test_games_fade_by_a_hundredth_at_each_meeting_with_that_snapshot_alone():
    rng, pool = np.random.default_rng(0), pool_of(0, 10, 20)
    games = [(rng.choice([0, 10, 20]), rng.choice([0, 0.5, 1])) for _ in range(400)]
    for start in range(0, 400, 7):
        pool.record(games[start : start + 7])
    for steps, member in pool.members.items():
        newest_first = [points for opponent, points in games[::-1] if opponent == steps]
        expected = np.average(newest_first, weights=0.99 ** np.arange(len(newest_first)))
        assert member.score == pytest.approx(expected)


def test_a_game_against_a_snapshot_that_has_left_changes_nothing():
    pool = scored()
    pool.record([(55, 1.0)])
    np.testing.assert_allclose(pool.probabilities, SHARES)


def test_metrics_leave_out_strangers():
    assert pool_of(0).metrics() == {"pool/size": 1}
    expected = {"pool/size": 3, "pool/mean_score": 0.5, "pool/lowest_score": 0.2}
    assert scored().metrics() == pytest.approx(expected)


def test_one_snapshot_is_due_in_each_period_however_late_the_last_one_came():
    pool = pool_of()
    for steps in [0, 4, 9, 13, 19, 20, 20, 47, 49, 50]:
        if pool.is_due(steps):
            pool.add(steps, ())
    assert [*pool.members] == [0, 13, 20, 47, 50]


def test_a_full_pool_drops_the_snapshot_that_leaves_the_smallest_gap():
    pool = pool_of(0, 40, 50, 55, size=4)
    pool.record([(40, 1.0)])
    pool.add(100, weights_at(100))
    assert [*pool.members] == [0, 40, 55, 100]
    assert [x.score for x in pool.members.values()] == [0.5, 1, 0.5, 0.5]


@pytest.mark.parametrize("size", [2, 3, 8, 20])
def test_a_pool_keeps_its_bound_its_ends_and_an_even_cover_of_the_run(size):
    pool, added = pool_of(size=size), []
    for steps in np.cumsum(np.random.default_rng(size).integers(8, 13, 300)).tolist():
        pool.add(steps, ())
        added.append(steps)
        kept = [*pool.members]
        assert len(kept) == min(len(added), size)
        assert (kept[0], kept[-1]) == (added[0], steps)
        assert np.diff(kept).max(initial=0) <= 3 * (steps - added[0]) / max(len(kept) - 1, 1)


def through_a_checkpoint(pool, folder, restored):
    CheckpointStore(folder).save(Checkpoint(pool.arrays(), {}), {}, {})
    restored.restore(CheckpointStore(folder).recover().arrays)
    return restored


def test_a_restored_pool_has_its_weights_and_goes_on_as_the_saved_one_does(tmp_path):
    pool = scored()
    pool.record([(1, 1.0), (1, 0.0), (100, 0.5)])
    restored = through_a_checkpoint(pool, tmp_path / "checkpoints", pool_of())
    for either in pool, restored:
        either.record([(1, 1.0), (10, 0.0), (100, 0.0)])  # Its effect depends on the counts.
    assert restored.probabilities.tolist() == pool.probabilities.tolist()
    assert [*restored.members] == [1, 10, 100]
    for steps, member in restored.members.items():
        assert_weights_of(steps, member.weights)


def test_a_resume_with_a_smaller_pool_keeps_the_ends_and_their_scores(tmp_path):
    restored = through_a_checkpoint(scored(), tmp_path / "checkpoints", pool_of(size=2))
    assert {k: x.score for k, x in restored.members.items()} == {1: 0.2, 100: 0.8}


def test_a_checkpoint_without_a_pool_leaves_a_snapshot_due():
    pool = pool_of()
    pool.restore({})
    assert pool.is_due(0)


@contextlib.contextmanager
def published(pool):
    with server.serve([*map(latest.make_table, (POOL, POOL_PROBABILITIES))]) as address:
        client = reverb.Client(address)
        publisher = PoolPublisher(pool, client)
        publisher.publish()
        yield publisher, PublishedPool(reverb.Client(address)), client


def test_a_published_pool_draws_as_the_pool_does_through_new_scores_and_members():
    pool = scored(size=3)
    with published(pool) as (publisher, reader, _):
        ours, theirs, met = np.random.default_rng(0), np.random.default_rng(0), set()
        for newest in range(200, 700, 100):
            for _ in range(12):
                steps, weights = reader.draw(theirs)
                assert steps == pool.draw(ours)[0]
                assert_weights_of(steps, weights)
                met.add(steps)
                pool.record([(steps, 0.75)])
                publisher.publish()
            pool.add(newest, weights_at(newest))
            publisher.publish()
    assert len(met) > 4


def test_weights_are_sent_again_only_when_the_members_change():
    pool = scored()
    with published(pool) as (publisher, _, client):

        def sent():
            return client.server_info()[POOL].rate_limiter_info.insert_stats.completed

        pool.record([(10, 1.0)])
        publisher.publish()
        assert sent() == 1
        pool.add(200, weights_at(200))
        publisher.publish()
        assert sent() == 2


def test_a_reader_that_draws_a_snapshot_as_it_leaves_gets_another_with_its_own_weights():
    with published(pool_of(0, 30)) as (_, reader, client):
        # These are the probabilities from just before 10 was thinned out.
        latest.put(client, POOL_PROBABILITIES, [np.array([0, 10]), np.array([0.0, 1.0])])
        steps, weights = reader.draw(np.random.default_rng(0))
    assert steps == 30
    assert_weights_of(30, weights)
