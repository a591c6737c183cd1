"""What the Multi-Explore trainer does with the visits and the returns that executors report."""

import numpy as np
import pytest
import tensorflow as tf
import tree

from covey.agents import multi_explore
from covey.environments.signals import CELLS
from covey.executors.multi_explore import HEAD_RETURNS, VISITS
from covey.trainers.metrics import single
from covey.trainers.multi_explore.exploration import INTRINSIC_DISCOUNT, INTRINSIC_REWARD
from tests.trainers.maac_parts import SPEC, assert_same, builder_of, learner_of, transitions
from tests.trainers.refer_in_numpy import under

pytestmark = pytest.mark.xdist_group("maac")


@pytest.fixture
def learner():
    return learner_of(multi_explore)


@pytest.fixture
def trainer(learner):
    """One that has counted no visits."""
    return learner.restarted({"curiosity/visits": 0 * learner.start["curiosity/visits"]})


@pytest.fixture
def learn(trainer, monkeypatch):
    """Runs `learn_from` on one batch, and returns the extras that it hands to the update."""
    given = []

    def step(batches, progress):
        given.append(tree.map_structure(lambda x: np.array(x[0]), batches.extras))
        return {"progress": tree.map_structure(np.array, single(progress))}

    def learn_from(batch):
        trainer.learn_from(tree.map_structure(lambda x: tf.constant(x[None]), batch))
        return given.pop()

    monkeypatch.setitem(vars(trainer), "_step", step)
    return learn_from


def test_a_stored_row_is_priced_by_the_counts_of_the_moment(learner, trainer, learn):
    batch = transitions(learner)
    batch.extras[CELLS]["tower"][:2, 0, 0] = [[3, -1, 5], [3, 0, 0]]
    batch.discount["tower"][1] = 1  # As in any row of one step.
    for visits in (0, 4):
        trainer.record({VISITS: [[0, 3, 0, 0]] * visits + [[1, 1, 1, 1]]})
        counted = under("curiosity/", trainer.save())
        extras = learn(batch)
        spread = np.sqrt(counted["squared_gaps"] / counted["count"])[3, 0]
        minimum = extras[INTRINSIC_REWARD]["tower"][:2, 0, 0, 0] * spread
        novelty = max(visits, 1) ** -0.7
        assert minimum == pytest.approx([novelty + 0.6**2, novelty], rel=1e-5)
        assert extras[INTRINSIC_DISCOUNT]["tower"][:2, 0, 0] == pytest.approx([0.6**3, 0.6])
        assert_same(under("curiosity/", trainer.save()), counted, tolerance=0)


def test_the_environments_own_discount_applies_to_the_intrinsic_value(learner, trainer):
    batch = transitions(learner)
    batch.discount["tower"][[3, 6]] = [[[0.5]], [[0]]]  # Rows of one step, and the tower stays.
    found = trainer._exploration.with_intrinsic_rewards(batch).extras[INTRINSIC_DISCOUNT]["tower"]
    assert found[[3, 6, 9, 10], 0, 0] == pytest.approx([0.3, 0, 0.6, 0.36])


def test_the_log_holds_the_rewards_since_the_last_row_and_the_selectors_probabilities(
    learner, trainer, learn
):
    batch = transitions(learner)
    learn(batch)
    trainer.take_metrics()
    for _ in range(2):
        trainer.record({VISITS: [[1, 2, 0, 4]]})
    learn(batch)
    row = trainer.take_metrics()
    assert row["intrinsic_reward_minimum/tower"] == pytest.approx((1 + 2**-0.7) / 2)
    assert "intrinsic_reward_minimum/scouts/c" not in row
    assert row["selector_probability/extrinsic"] == pytest.approx(1 / 3, abs=0.02)
    assert row["selector_entropy"] == pytest.approx(np.log(3), abs=1e-3)
    learn(batch)
    assert "intrinsic_reward_minimum/tower" not in trainer.take_metrics()


def test_the_policy_carries_the_selectors_choice_to_executors_and_snapshots(learner, trainer):
    trainer.record({VISITS: [[1] * 4], HEAD_RETURNS: [[0, 0.0], [2, 9.0]] * 2})
    policy = learner.builder.make_policy(SPEC)
    policy.load(*trainer.get_variables(["policy"]))
    odds = np.exp(trainer.save()["selector/logits"])
    assert policy.head_probabilities.numpy() == pytest.approx(odds / odds.sum())
    assert policy.best_head.numpy() == odds.argmax() == 2

    view = tree.map_structure(lambda x: tf.constant(x[:, 0]), transitions(learner).view)
    logits, _ = policy(view, {})
    legal = np.where(view.legal["scouts"], logits["scouts"][:, :, 2], -np.inf)
    assert np.array_equal(policy.greedy(view, logits)["scouts"][..., 0], legal.argmax(-1))


def test_a_resumed_trainer_goes_on_from_the_same_counts_and_unfinished_turns(trainer):
    trainer.record({VISITS: [[1, 2, 2, 0], [1, 3, 2, 7]], HEAD_RETURNS: [[0, 1], [0, 2], [1, 8]]})
    saved = trainer.save()
    resumed = builder_of(multi_explore).make_trainer(SPEC, iter(()), seed=1)
    resumed.restore(saved)
    for each in (trainer, resumed):
        each.record({VISITS: [[1, 1, 1, 1]], HEAD_RETURNS: [[1, 6]]})
    assert_same(resumed.save(), trainer.save(), tolerance=0)
    assert resumed.save()["curiosity/visits"][1].tolist() == [3, 1, 1, 1]
    assert resumed.save()["selector/means"].tolist() == [1.5, 7, 1.5]
    assert saved["curiosity/visits"][1].tolist() == [2, 0, 0, 0]
