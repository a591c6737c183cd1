"""What MACAAC's executor stores and reports."""

import numpy as np
import pytest
import tree

from covey.agents import macaac
from covey.environments.signals import COSTS
from covey.errors import NonFiniteError
from covey.executors.costs import EPISODE_COSTS
from covey.replay.adders import n_step_rows
from tests.trainers.maac_acting import Actor
from tests.trainers.maac_parts import GAMMA, N_STEP, SPEC, learner_of

pytestmark = pytest.mark.xdist_group("maac")


def costs(**by_name):
    return {COSTS: {name: np.float32(x) for name, x in by_name.items()}}


@pytest.fixture(scope="module")
def actor():
    """Has played three steps in two copies. The first copy's episode ended after two."""
    actor = Actor(learner_of(macaac), 2, {"updates": np.int64(1)})
    reward = SPEC.per_agent(2, fill=np.float32(-1))
    actor.step(reward=reward, extras=costs(noise=[1, 2], bumps=[3, 4], unlimited=[9, 9]))
    actor.step(reward=reward, extras=costs(noise=[5, 6]), over=[True, False])
    actor.step(reward=reward, extras=costs(noise=[7, 8], bumps=[1, 1]), over=True)
    return actor


def test_rewards_are_stored_without_the_price_of_the_costs(actor):
    assert np.unique(np.hstack(tree.flatten([x.reward for x in actor.records]))).tolist() == [-1]


def test_a_row_holds_the_teams_costs_of_each_of_its_steps_for_every_agent(actor):
    history = tree.map_structure(lambda *steps: np.stack(steps), *actor.records)
    rows = n_step_rows(history, 1, N_STEP, GAMMA, trails=[COSTS])
    expected = [[[3, 0, 0], [1, 5, 0], [1, 1, 0]], [[4, 0, 1], [2, 6, 8], [1, 1, 1]]]
    for name, blank in learner_of(macaac).builder.blank_row(SPEC).extras[COSTS].items():
        stored = rows.extras[COSTS][name]
        assert (stored.shape[1:], stored.dtype) == (blank.shape[1:], blank.dtype)
        assert (stored == np.array(expected)[:, None, None]).all()


def test_each_ended_episode_is_reported_with_its_own_costs_and_length(actor):
    assert actor.executor.statistics == {EPISODE_COSTS: [[3, 6, 2], [1, 7, 1], [5, 16, 3]]}


def test_a_cost_that_is_not_finite_is_named(actor):
    with pytest.raises(NonFiniteError, match="'noise'"):
        actor.step(extras=costs(bumps=[0, 0], noise=[0, np.inf]))
