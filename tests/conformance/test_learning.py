"""What the last snapshot does. `Investment` raises on any action that is not legal."""

import pytest

import covey
from tests.conformance.investment import GOES_ON, TERMINATION, TIME_LIMIT, Investment, habits_of


@pytest.fixture(scope="package")
def habits(run, variant):
    return habits_of(covey.load_policy(run.directory), Investment(**variant.env_args))


def test_it_learns_to_answer_the_cue_which_a_recurrent_agent_sees_only_once(habits):
    assert habits["first answer"] > 0.65  # Chance is 0.5, give or take 0.04.
    assert habits["later answer"] > 0.65


def test_it_gives_up_a_reward_for_a_larger_one_later(habits):
    assert habits[GOES_ON] > 0.6


def test_it_bootstraps_through_a_time_limit(habits):
    assert habits[TIME_LIMIT] > 0.6


def test_it_does_not_bootstrap_through_a_termination(habits):
    assert habits[TERMINATION] < 0.4
