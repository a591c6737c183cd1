"""MAT's two passes, what each agent may know, and its loss."""

import functools

import numpy as np
import pytest
import tensorflow as tf
import tree

from covey.agents import mat
from covey.specs import ArraySpec, GroupSpec, TeamSpec
from covey.trainers.rollouts import action_vectors, cleaned
from covey.types import BEHAVIOUR
from tests.executors.test_rollouts import at, executor_of, step_of
from tests.trainers.maac_parts import assert_same
from tests.trainers.mat_in_numpy import MAT
from tests.trainers.refer_in_numpy import under
from tests.trainers.rollout_parts import (
    DECAY,
    GROUPS,
    MIXED,
    PROGRESS,
    TIME,
    Learner,
    rollouts,
    spoiled,
)

pytestmark = pytest.mark.xdist_group("mat")
full = pytest.mark.full

MOVERS = GroupSpec(("m", "n"), ArraySpec((2,)), MIXED)
CROWD = GroupSpec(tuple(map(str, range(18))), ArraySpec((2,)), GROUPS["scouts"].action)
TEAMS = {
    "every action": (dict(sorted((GROUPS | {"movers": MOVERS}).items())), {}),
    "unshared": ({x: GROUPS[x] for x in ("arms", "scouts")}, {"shared_weights": False}),
    "crowd": ({"crowd": CROWD}, {}),  # Attention has another form for more than 16 agents.
    "two blocks": ({x: GROUPS[x] for x in ("arms", "scouts")}, {"blocks": 2}),
}


@functools.cache
def learner_of(team):
    groups, settings = TEAMS[team]
    return Learner(spec=TeamSpec(groups, ArraySpec((2,))), agent=mat, **settings)


@functools.cache
def played(team):
    """Returns what the executor stores of `rollouts`' views, in which some agents are absent."""
    learner = learner_of(team)
    script, executor = rollouts(learner), executor_of(learner)
    executor.observe_first(at(0, script.view))
    for time in range(TIME - 1):
        executor.observe(executor.select_action(at(time, script.view)), step_of(script, time, {}))
    return executor.adder._take_rows(flush=False)


def in_one_pass(learner, batch):
    """Returns each group's raw outputs, as the trainer finds them."""
    learner.trainer.restore(learner.start)
    policy, batch = learner.trainer.policy, tree.map_structure(tf.constant, batch)
    actions = action_vectors(learner.spec, cleaned(batch))
    outputs, _ = policy.unroll(policy.features(batch.view), batch.view, {}, actions)
    return tree.map_structure(np.array, outputs)


@pytest.mark.parametrize("team", ["every action", "unshared", "crowd"])
def test_the_executor_stores_the_probability_of_each_action_given_those_before_it(team):
    learner, batch = learner_of(team), played(team)
    reference = MAT(learner, batch)
    for name, (found, _) in reference.log_probs_and_entropies(
        under("online/", learner.start)
    ).items():
        real, stored = reference.real[name], batch.extras[BEHAVIOUR][name].log_prob
        assert not real.all()
        np.testing.assert_allclose(stored[real], found[real], atol=1e-4)


@pytest.mark.parametrize(
    "team", ["every action", "unshared", "crowd", pytest.param("two blocks", marks=full)]
)
def test_the_trainers_one_pass_finds_a_ratio_of_one_for_what_the_executor_stored(team):
    learner, batch = learner_of(team), played(team)
    clean = cleaned(tree.map_structure(tf.constant, batch))
    learner.trainer.restore(learner.start)
    steps, _ = learner.trainer._with_estimates(clean)
    for name, policy in learner.trainer._losses(steps).policies.items():
        np.testing.assert_allclose(steps.groups[name].ratio(policy), 1, atol=1e-4)


@pytest.mark.parametrize("team", ["unshared", "two blocks"])
def test_an_action_changes_the_outputs_of_all_later_agents_and_of_no_others(team):
    learner = learner_of(team)
    batch = tree.map_structure(lambda x: x[2:3], rollouts(learner))  # Everybody is there.
    before = in_one_pass(learner, batch)
    agents = [(name, i) for name, x in learner.spec.groups.items() for i in range(x.size)]
    for place, (name, index) in enumerate(agents):
        other = tree.map_structure(np.copy, batch)
        action = other.action[name][:, :, index]
        action[:] = -action if name == "arms" else (action + 1) % 3
        after = in_one_pass(learner, other)
        changed = [(after[k] != before[k])[:, :, i].any() for k, i in agents]
        assert changed == [later > place for later in range(len(agents))]


@pytest.mark.parametrize("absent", [False, True], ids=["all there", "some absent"])
@pytest.mark.parametrize("team", ["unshared", "crowd", "two blocks"])
def test_the_outputs_are_those_of_a_team_of_only_the_agents_that_are_there(team, absent):
    learner = learner_of(team)
    batch, rng = rollouts(learner), np.random.default_rng(3)
    batch.valid[:] = True
    for present in batch.view.present.values():
        present[:] = rng.random(present.shape) < (0.6 if absent else 1)
    reference, found = MAT(learner, batch), in_one_pass(learner, spoiled(batch))
    for name, expected in reference.outputs(under("online/", learner.start)).items():
        real = reference.real[name]
        np.testing.assert_allclose(
            found[name][real, : expected.shape[-1]], expected[real], atol=1e-4
        )


@pytest.mark.parametrize("team", ["every action", pytest.param("unshared", marks=full)])
def test_one_adam_descends_the_mean_of_all_agents_clipped_losses_and_value_errors(team):
    learner = learner_of(team)
    batch = rollouts(learner)
    reference, start, rng = (
        MAT(learner, batch),
        under("online/", learner.start),
        np.random.default_rng(4),
    )
    for name, (log_prob, _) in reference.log_probs_and_entropies(start).items():
        # Some ratios are then inside the clipped range, and some are outside it.
        batch.extras[BEHAVIOUR][name].log_prob[:] = log_prob + rng.uniform(
            -0.5, 0.5, log_prob.shape
        )
    metrics, state = learner.update(spoiled(batch))
    estimates, end, expected = reference.estimates(start), under("online/", state), {}
    for when, weights in ("before", start), ("after", end):
        for name, losses in reference.losses(weights, estimates, end).items():
            real = reference.real[name]
            expected[f"mean_target/{name}"] = estimates[name][0][real].mean()
            for kind, loss in zip(("policy", "critic"), losses, strict=True):
                expected[f"{kind}_loss_{when}/{name}"] = loss[real].mean()
    assert_same({key: metrics[key] for key in expected}, expected, 5e-5)

    momenta = under("optimiser/m/", state)
    assert momenta.keys() == {name for name in start if "/returns/" not in name}
    for name, momentum in momenta.items():
        nudge = rng.normal(0, 1e-6, momentum.shape)  # One direction stands for all its elements.
        ahead, behind = (
            reference.loss(start | {name: start[name] + x}, estimates, end) for x in (nudge, -nudge)
        )
        slope = (10 * momentum * nudge).sum() / 1e-6
        assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-3, abs=1e-5), name
        clear, rate = abs(momentum) > 1e-5, 0.05 * (1 - DECAY * PROGRESS)
        moved = (end[name] - start[name])[clear]
        np.testing.assert_allclose(moved, -rate * np.sign(momentum[clear]), 1e-2, err_msg=name)
