"""A2C's n-step returns, its target critic, and its step."""

import numpy as np
import pytest
import tensorflow as tf

from covey.agents import a2c
from covey.losses.advantages import lambda_returns
from covey.types import BEHAVIOUR
from tests.trainers.maac_parts import assert_same
from tests.trainers.refer_in_numpy import under
from tests.trainers.rollout_networks_in_numpy import slopes
from tests.trainers.rollout_parts import TIME, Learner, learner_of, rollouts, spoiled
from tests.trainers.rollout_updates_in_numpy import Iteration, assert_first_step, return_statistics

pytestmark = pytest.mark.xdist_group("rollouts")


class NStepIteration(Iteration):
    """Each return is summed forwards from its own step."""

    def __init__(self, learner, batch, name, target):
        self._target = under("target/", target)
        super().__init__(learner, batch, name)

    def _estimate(self, batch, name):
        config, real = self.config, self.group.real
        mean, stddev = return_statistics(self._target, name)
        later = mean + stddev * self.value(self._target, ahead=True)
        self.returns = np.zeros(real.shape)
        for row, first, agent in np.argwhere(real):
            total, factor = 0.0, 1.0
            for t in range(first, min(first + config.n_step, batch.valid[row].sum())):
                total += factor * batch.reward[name][row, t, agent]
                factor *= config.discount * batch.discount[name][row, t, agent]
                if batch.last[name][row, t, agent]:
                    break
            self.returns[row, first, agent] = total + factor * later[row, t, agent]
        self.advantage = real * (self.returns - self._raw(self.value(self.start)))


def weights_of(role, name, weights):
    return [x for x in weights if x.startswith(f"{role}/group_{name}/") and "/returns/" not in x]


@pytest.mark.parametrize(
    ("steps", "mix", "expected"),
    [
        (1, 1.0, [6, 12, 19, 28, 16]),
        (2, 1.0, [7, 11.5, 19, 16, 16]),
        (3, 1.0, [6.75, 11.5, 19, 16, 16]),
        (5, 1.0, [6.75, 11.5, 19, 16, 16]),
        (2, 0.5, [6.5, 11.75, 19, 22, 16]),
    ],
)
def test_a_return_ends_after_n_rewards_at_a_time_limit_or_at_a_termination(steps, mix, expected):
    # Step 2 meets a time limit, and step 4 terminates.
    rows = [1, 2, 4, 8, 16], [0.5, 0.5, 0.5, 0.5, 0], [10, 20, 30, 40, 50]
    goes_on = tf.constant([[True, True, False, True, False]])
    found = lambda_returns(*(tf.constant([x], tf.float32) for x in rows), goes_on, mix, steps)
    assert found.numpy().tolist() == [expected]


@pytest.mark.parametrize(
    ("groups", "settings"),
    [
        (("scouts",), {}),
        (("arms", "tower"), {"n_step": 3, "critic": "centralised", "shared_weights": False}),
        pytest.param(("scouts",), {"recurrent": True}, marks=pytest.mark.full),
    ],
    ids=["a2c", "maa2c", "recurrent"],
)
def test_returns_end_in_the_target_critic_and_the_baseline_is_the_online_one(groups, settings):
    learner = learner_of(*groups, agent=a2c, **settings)
    batch, config = rollouts(learner), learner.config
    metrics, state = learner.update(spoiled(batch))
    end = under("online/", state)
    for name in groups:
        iteration = NStepIteration(learner, batch, name, learner.start)
        real = iteration.group.real
        expected = {f"{k}/{name}": x[real].mean() for k, x in iteration.metrics(end).items()}
        assert_same({key: metrics[key] for key in expected}, expected, 2e-5)
        for role, loss in {
            "policy": iteration.policy_loss,
            "critic": lambda x, i=iteration: i.squared_errors(x, end)[i.group.real].mean(),
        }.items():
            gradients = slopes(loss, iteration.start, weights_of(role, name, end))
            rate = getattr(config, f"{role}_learning_rate")
            assert_first_step(state, learner.start, f"{role}_optimiser/{name}", gradients, rate)


def test_the_target_starts_as_the_critic_and_follows_its_weights_slowly_and_its_units_at_once():
    learner = learner_of("scouts", agent=a2c)
    assert_same(under("target/critic/", learner.initial), under("online/critic/", learner.initial))
    _, state = learner.update(rollouts(learner))
    before, online = under("target/critic/", learner.start), under("online/critic/", state)
    expected = {k: x if "returns" in k else 0.75 * before[k] + 0.25 * x for k, x in online.items()}
    assert_same(under("target/critic/", state), expected)


def test_a_target_with_a_period_waits_for_it():
    learner = Learner("tower", agent=a2c, target_update_period=2, target_update_rate=1.0)
    batch, head = rollouts(learner), "critic/group_tower/head/w"
    _, first = learner.update(batch)
    _, second = learner.update(batch, first)
    assert np.array_equal(first[f"target/{head}"], learner.start[f"target/{head}"])
    assert np.array_equal(second[f"target/{head}"], second[f"online/{head}"])


@pytest.mark.parametrize("name", ["scouts", "arms"])
def test_ppos_first_gradient_is_a2cs(name):
    plain = Learner(name, agent=a2c, n_step=TIME)
    alike = "gae_lambda", "centre_advantages", "entropy_mode", "entropy_weight"
    clipped = Learner(name, **{key: getattr(plain.config, key) for key in alike})
    online = {key: x for key, x in plain.start.items() if key.startswith("online/")}
    target = {key.replace("online/", "target/"): x for key, x in online.items() if "critic" in key}
    batch = rollouts(plain)
    iteration = NStepIteration(plain, batch, name, target)
    group = iteration.group
    batch.extras[BEHAVIOUR][name].log_prob[:] = iteration.old.log_prob(group.action)

    def loss(weights):
        policy = group.policy(weights)
        gain = iteration.advantage * policy.log_prob(group.action) + 0.3 * policy.entropy()
        return -gain[group.real].mean()

    gradients = slopes(loss, iteration.start, weights_of("policy", name, iteration.start))
    for learner, changes in (plain, target), (clipped, online):
        _, state = learner.update(spoiled(batch), changes)
        assert_first_step(state, plain.start, f"policy_optimiser/{name}", gradients, 0.05)
