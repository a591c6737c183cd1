"""Two replicas make the update of one, through the compiled step of the on-policy agents."""

import numpy as np
import pytest

from covey.agents import a2c, happo, mat
from tests.trainers.maac_parts import assert_same
from tests.trainers.rollout_parts import Learner, rollouts, spoiled
from tests.trainers.test_auxiliaries import with_replay
from tests.trainers.test_sequential import Normalised

# Twenty steps make minibatches of five, which two replicas cannot share evenly.
POLICY_STEPS = {"policy_epochs": 2, "policy_minibatches": 4, "max_gradient_norm": 0.5}
STEPS = POLICY_STEPS | {"critic_minibatches": 4}


def case(name, groups, default=False, **settings):
    return pytest.param(
        groups.split(), settings, id=name, marks=[] if default else pytest.mark.full
    )


def assert_copies_agree(trainer):
    """Checkpoints and executors get only the first replica's."""
    for name, variable in trainer._all_state().items():
        first, second = trainer._strategy.experimental_local_results(variable)
        assert np.array_equal(first, second), name


def settled_adams(learner):
    """A fresh Adam would blow the rounding error of a gradient near 0 up into a whole step."""
    own = {name: x for name, x in learner.start.items() if "optimiser/" in name}
    steps = {name: np.full_like(x, 1000) for name, x in own.items() if name.endswith("/step")}
    return steps | {name: np.full_like(x, 0.01) for name, x in own.items() if "/v/" in name}


@pytest.mark.parametrize(
    ("groups", "settings"),
    [
        case("ppo", "scouts", default=True, standardise_observations=True, **STEPS),
        case("recurrent", "arms", recurrent=True, shared_weights=False, **STEPS),
        case("a2c", "tower", agent=a2c),
        case("trpo", "arms", policy_update="trpo", shared_weights=False),
        case("coma", "arms scouts", critic="counterfactual", **STEPS),
        case("happo", "arms scouts", agent=happo, **STEPS),
        case("mat", "arms scouts", agent=mat, **POLICY_STEPS),
        case("label head", "scouts", auxiliary="head", **STEPS),
        case("classifiers in turn", "scouts", agent=happo, auxiliary="classifiers"),
    ],
)
def test_two_replicas_make_the_update_of_one(groups, settings):
    one, two = (Learner(*groups, replicas=count, **settings) for count in (1, 2))
    batch = with_replay(one) if settings.get("auxiliary") == "classifiers" else rollouts(one)
    batch, start = spoiled(batch, one.builder.has_team_critic), one.start | settled_adams(one)
    (wanted, expected), (metrics, state) = (x.compiled_update(batch, start) for x in (one, two))
    tolerance = 2e-4 if settings.get("policy_update") == "trpo" else 2e-5
    assert_same(metrics, wanted, tolerance)
    assert_same(state, expected, tolerance)
    for name in groups:
        head = f"online/policy/group_{name}/head/w"
        assert abs(state[head] - start[head]).max() > 10 * tolerance
    assert_copies_agree(two.trainer)


@pytest.mark.full
def test_replicas_are_left_with_the_same_averages_where_a_batch_norm_follows_dropout():
    learner = Learner("scouts", factory=lambda role, group: Normalised(), replicas=2)
    learner.compiled_update(spoiled(rollouts(learner)))
    assert_copies_agree(learner.trainer)
