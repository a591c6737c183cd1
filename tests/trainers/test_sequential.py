"""HAPPO's and HATRPO's turns, and the team's critic."""

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
import tree

from covey.agents import happo, hatrpo
from covey.executors.rollouts import blank_extras
from covey.replay.rollouts import blank_rollout
from covey.specs import ArraySpec, DiscreteAction, GroupSpec, TeamSpec
from covey.types import BEHAVIOUR
from tests.executors.test_rollouts import played
from tests.trainers.maac_parts import assert_same
from tests.trainers.refer_in_numpy import under
from tests.trainers.rollout_networks_in_numpy import join, linear, slopes, state_in
from tests.trainers.rollout_parts import (
    DECAY,
    GROUPS,
    PROGRESS,
    Learner,
    builder_of,
    learner_of,
    rollouts,
    spoiled,
)
from tests.trainers.rollout_updates_in_numpy import (
    Iteration,
    discounted_sums,
    next_step,
    return_statistics,
)

pytestmark = pytest.mark.xdist_group("sequential")
full = pytest.mark.full


def team_value(weights, view):
    """Returns the standardised `[batch, time, 1]`."""
    own = under("critic/group_team/", weights)
    return linear(own, "head", np.tanh(linear(own, "torso/linear_0", state_in(view))))[..., 0]


class TeamIteration(Iteration):
    """One group's losses on the team's advantage, which `turns` weighs."""

    def _estimate(self, batch, name):
        config, real = self.config, batch.valid[..., None]
        mean, stddev = return_statistics(self.start, "team")
        now, later = (
            mean + stddev * team_value(self.start, x) for x in (batch.view, batch.reached)
        )
        reward = join(*batch.reward.values()).mean(axis=2, keepdims=True)
        discount = config.discount * batch.team_discount[..., None]
        goes_on, mix = next_step(real) & ~batch.over[..., None], config.td_lambda
        terms = reward + (1 - mix) * discount * later
        self.returns = discounted_sums(terms, mix * discount, goes_on, later)
        errors = reward + discount * later - now
        found = discounted_sums(errors, config.gae_lambda * discount, goes_on, 0 * errors)
        self.advantage = self.group.real * (found - found[real].mean()) / found[real].std()


def turns(learner, batch, metrics, state):
    """Returns the agents' order, each group's iteration with M·A for its A, and the last log M.

    The next agent is the one whose logged loss is NumPy's under the M so far. There must be one.
    """
    iterations = {name: TeamIteration(learner, batch, name) for name in learner.spec.groups}
    waiting = [(k, i) for k, x in iterations.items() for i in range(x.group.real.shape[2])]
    waiting = [(k, i) for k, i in waiting if iterations[k].group.real[..., i].any()]
    order, factor, end = [], np.ones(batch.valid.shape), under("online/", state)

    def gap(name, index):
        iteration, agents = iterations[name], learner.spec.groups[name].agents
        losses = factor * iteration.losses(iteration.start)[..., index]
        logged = metrics[f"policy_loss_before/{name}/{agents[index]}"]
        return abs(losses[iteration.group.real[..., index]].mean() - logged)

    while waiting:
        (found,) = (agent for agent in waiting if gap(*agent) < 1e-5 * factor.max())
        iteration, index = iterations[found[0]], found[1]
        iteration.advantage[..., index] *= factor
        ratio = np.where(iteration.group.real, iteration.ratio(iteration.group.policy(end)), 1)
        factor = factor * ratio[..., index]
        waiting.remove(found)
        order.append(found)
    return tuple(order), iterations, np.log(factor)


def two_groups():
    return learner_of("arms", "scouts", agent=happo)


def update(learner, batch, changes=None):
    return learner.compiled_update(spoiled(batch, team_reward=True), changes)


def with_momentum(learner):
    """Returns Adam states that differ between the agents."""
    rng, changes = np.random.default_rng(2), {}
    for name, x in learner.start.items():
        if name.startswith("policy_optimiser/"):
            counts = name.endswith("/step")
            values = 3 * np.arange(1, len(x) + 1) if counts else rng.uniform(0.01, 0.1, x.shape)
            changes[name] = values.astype(x.dtype)
    return changes


def assert_each_agent_takes_adams_step_on_its_weighed_loss(learner):
    batch, before = rollouts(learner), with_momentum(learner)
    metrics, state = update(learner, batch, before)
    _, iterations, log_factor = turns(learner, batch, metrics, state)
    assert metrics["log_factor_deviation"] == pytest.approx(log_factor[batch.valid].std(), 1e-4)
    for name, iteration in iterations.items():
        adam, start = f"policy_optimiser/{name}", iteration.start
        steps = before[f"{adam}/step"] + 1
        assert np.array_equal(state[f"{adam}/step"], steps)
        names = [x for x in start if x.startswith(f"policy/group_{name}/")]
        for key, gradient in slopes(iteration.policy_loss, start, names).items():
            m, v = (before[f"{adam}/{x}/{key}"][:, 0] for x in "mv")
            m, v = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * gradient**2
            step = (m.T / (1 - 0.9**steps) / np.sqrt(v.T / (1 - 0.999**steps))).T
            found = {x: state[f"{adam}/{x}/{key}"][:, 0] for x in "mv"}
            moved = start[key] - 0.05 * (1 - DECAY * PROGRESS) * step
            assert_same(found | {key: state[f"online/{key}"]}, {"m": m, "v": v, key: moved}, 2e-5)


def test_each_agent_steps_its_own_adam_on_advantages_weighed_by_the_ratios_of_those_before_it():
    assert_each_agent_takes_adams_step_on_its_weighed_loss(two_groups())


@full
def test_a_recurrent_agent_takes_its_turn_with_its_own_memory():
    learner = Learner("scouts", agent=happo, recurrent=True)
    assert_each_agent_takes_adams_step_on_its_weighed_loss(learner)


@full
def test_a_group_may_have_the_name_of_the_teams_critic():
    spec = TeamSpec({"arms": GROUPS["arms"], "team": GROUPS["scouts"]}, ArraySpec((2,)))
    assert_each_agent_takes_adams_step_on_its_weighed_loss(Learner(spec=spec, agent=happo))


def test_the_teams_critic_learns_the_returns_of_the_mean_reward_of_all_agents_present_or_not():
    learner = two_groups()
    batch = rollouts(learner)
    metrics, state = update(learner, batch)
    iteration, end = TeamIteration(learner, batch, "arms"), under("online/", state)
    assert metrics["mean_target/team"] == pytest.approx(iteration.returns[batch.valid].mean(), 1e-5)
    mean, stddev = return_statistics(end, "team")

    def loss(weights):
        errors = team_value(weights, batch.view) - (iteration.returns - mean) / stddev
        return (errors[batch.valid] ** 2).mean()

    momenta = under("critic_optimiser/team/m/", state)
    assert_same({k: 10 * x for k, x in momenta.items()}, slopes(loss, iteration.start, momenta))


def test_each_update_draws_an_order_across_the_groups_and_a_resumed_one_draws_the_same():
    learner = two_groups()
    batch = rollouts(learner)
    found = [update(learner, batch, {"updates": np.array(x)}) for x in (*range(8), 0)]
    orders = [turns(learner, batch, *x)[0] for x in found]
    assert len(set(orders)) >= 6
    assert {order[0][0] for order in orders} == {"arms", "scouts"}
    assert_same(found[-1][1], found[0][1], tolerance=0)


def test_an_agent_that_is_absent_throughout_keeps_its_weights_and_its_adam_and_leaves_m_alone():
    learner = two_groups()
    batch, before = rollouts(learner), learner.start | with_momentum(learner)
    batch.view.present["scouts"][..., 1] = False
    metrics, state = update(learner, batch, before)
    assert len(turns(learner, batch, metrics, state)[0]) == 4
    assert state["policy_optimiser/scouts/step"].tolist() == [4, 6, 10]
    for name in (x for x in state if "policy/group_scouts" in x):
        kept = [np.array_equal(*x) for x in zip(state[name], before[name], strict=True)]
        assert kept == [False, True, False]


@full
def test_hatrpo_keeps_each_agent_within_the_bound_on_its_weighed_loss():
    learner = Learner("arms", "scouts", agent=hatrpo)
    batch = rollouts(learner)
    metrics, state = update(learner, batch)
    end = under("online/", state)
    for iteration in turns(learner, batch, metrics, state)[1].values():
        real = iteration.group.real
        kl = iteration.old.kl(iteration.group.policy(end)).mean((0, 1), where=real)
        fall = (iteration.losses(iteration.start) - iteration.losses(end)).mean((0, 1), where=real)
        assert ((kl > 0.001) & (kl <= 0.01) & (fall > 0)).all()


@full
def test_m_stays_one_on_what_the_executor_stored_while_no_weight_moves():
    learner = Learner("arms", "scouts", agent=happo, recurrent=True, policy_learning_rate=0.0)
    for batch in played(learner)[1]:
        assert learner.compiled_update(batch)[0]["log_factor_deviation"] < 2e-5


class Normalised(snt.Module):
    def __init__(self):
        super().__init__(name="mine")
        self.linear, self.norm = snt.Linear(3, with_bias=False), snt.BatchNorm(True, True)
        self.dropout = snt.Dropout(0.3)

    def __call__(self, x, is_training):
        return self.dropout(tf.tanh(self.norm(self.linear(x), is_training)), is_training)


@full
@pytest.mark.parametrize("count", [1, 2])
def test_a_users_module_is_left_with_the_statistics_of_its_own_agent(count):
    made = []

    def factory(role, group):
        if role != "policy":
            return None
        made.append(Normalised())
        return made[-1]

    learner = Learner("scouts", agent=happo, factory=factory, replicas=count)
    batch = rollouts(learner)
    batch.valid[:] = batch.view.present["scouts"][:] = True
    learner.trainer.restore(learner.start)
    before = [module.linear.w.numpy() for module in made[:3]]
    update(learner, batch)
    for index, old in enumerate(before):
        module, seen = made[index], batch.view.observation["scouts"][:, :, index]
        new = module.linear.w.numpy()
        np.testing.assert_allclose(abs(new - old), 0.05 * (1 - DECAY * PROGRESS), 1e-2)
        mean = module.norm.moving_mean.average.numpy()[0]
        np.testing.assert_allclose(mean, (seen @ new).mean(axis=(0, 1)), atol=1e-4)


@pytest.mark.parametrize("agent", [happo, hatrpo])
def test_shared_weights_are_refused(agent):
    with pytest.raises(ValueError, match="needs shared_weights = false"):
        builder_of(agent, shared_weights=True)


PAYOFFS, FIRST = np.array([[0, 2], [2, -1]]), np.array([0.7, 0.3])
LARGE_STEPS = {
    happo: {"clip_range": 100.0, "policy_epochs": 30, "policy_learning_rate": 0.5},
    hatrpo: {"max_kl": 4.0, "accept_ratio": 0.0, "damping": 1e-4},
}


def hundred_games(spec):
    """Returns games of one step, with each joint action exactly as often as it is likely."""
    row = blank_rollout(spec, 1, blank_extras(spec, 1, 0, {}))
    batch = tree.map_structure(lambda x: np.repeat(x, 100, 0), row)
    joint = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [49, 21, 21, 9], axis=0)
    batch.valid[:] = batch.over[:] = batch.view.present["pair"][:] = batch.last["pair"][:] = True
    batch.team_discount[:] = batch.discount["pair"][:] = 0
    batch.action["pair"][:, 0, :, 0] = joint
    batch.reward["pair"][:, 0] = PAYOFFS[joint[:, :1], joint[:, 1:]]
    batch.extras[BEHAVIOUR]["pair"].log_prob[:, 0] = np.log(FIRST)[joint]
    return batch


@pytest.mark.parametrize("agent", [happo, pytest.param(hatrpo, marks=full)], ids=["ppo", "trpo"])
@pytest.mark.parametrize(("sequential", "score"), [(False, -1), (True, 2)])
def test_large_steps_clash_when_taken_together_and_agree_when_taken_in_turn(
    agent, sequential, score
):
    pair = GroupSpec(("a", "b"), ArraySpec((1,)), DiscreteAction((), (2,), (0,)))
    spec = TeamSpec({"pair": pair}, ArraySpec((1,)))
    learner = Learner(spec=spec, agent=agent, sequential=sequential, **LARGE_STEPS[agent])
    prefix = "online/policy/group_pair/"
    start = {k: 0 * x if k.startswith(prefix) else x for k, x in learner.initial.items()}
    start[f"{prefix}head/b"] = np.log([FIRST, FIRST], dtype="f4")
    _, state = learner.update(hundred_games(spec), start)
    odds = np.exp(state[f"{prefix}head/b"])  # The other weights are 0, and have no gradient.
    a, b = odds / odds.sum(axis=1, keepdims=True)
    assert a @ PAYOFFS @ b == pytest.approx(score, abs=0.05)
