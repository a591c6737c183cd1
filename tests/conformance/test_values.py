"""Every critic learns the value of rewards that are rare, huge, negative or heavy-tailed."""

import numpy as np
import pytest
import tree

from benchmarks.rig import rig
from covey.agents import registry
from tests.cli.commands import call, metric_rows
from tests.conformance.variants import REQUIRED, has_setting, settings_of
from tests.environments import awkward

GAMMA = 0.9
EVEN = (np.arange(20_000) + 0.5) / 20_000
# Each step's reward is any of these, whatever is done.
REWARDS = {
    "rare": 1.0 * (EVEN < 0.01),
    "huge": 1e6 * (EVEN < 0.002),
    "negative": -0.1 - 50 * (EVEN < 0.01),
    "heavy-tailed": EVEN ** (-1 / 1.5) - 1,  # Pareto's, whose variance has no bound.
}
# So that a value is of the rewards alone.
PLAIN = {
    "discount": GAMMA,
    "entropy_weight": 0,
    "largest_initial_multiplier": 0,
    "multiplier_rate": 0,
}
SMALL_BATCHES = {"lica": 1000, "a2c": 4000, "maa2c": 4000}  # Their updates, for as many steps.


class Timeless(awkward.Plain):
    def observe(self, agent):
        return np.float32([self.cue, self.rng.normal()])


def agents():
    for agent in registry.AGENTS:
        marks = [pytest.mark.xdist_group(f"values of {agent}"), pytest.mark.trains_long]
        yield pytest.param(agent, marks=marks + [pytest.mark.full] * (agent != "d4pg"))


@pytest.fixture(scope="module", params=agents())
def learner(request):
    """A trainer, its first state, and real batches of a task that only time limits end."""
    agent = request.param
    task = {
        "env": f"{__name__}:Timeless",
        "env_args": {"continuous_actions": registry.CONTINUOUS in registry.AGENTS[agent].actions},
    }
    with rig(agent=agent, steps=50_000, **task, **settings_of(agent, REQUIRED | PLAIN)) as parts:
        start, batches = parts.trainer.save(), []
        for _ in range(4):
            parts.fill(parts.table.rows_per_call)
            batches.append(tree.map_structure(np.array, next(parts.trainer._batches)))
        updates = 2400 if has_setting(agent, "batch_size") else SMALL_BATCHES.get(agent, 400)
        yield parts.trainer, start, batches, updates // parts.table.updates_per_call


def with_rewards(batch, rewards, rng):
    """Also returns those that it drew. An n-step row's discount is γ^(n - 1), a rollout's 1."""
    ((group, discount),), powers = batch.discount.items(), GAMMA ** np.arange(5)
    counted = (powers > discount[..., None] - 1e-4) & batch.valid[..., None, None]
    drawn = rng.choice(rewards, counted.shape) * counted
    return batch._replace(reward={group: np.float32(drawn @ powers)}), drawn[counted]


@pytest.mark.parametrize("kind", REWARDS)
def test_it_learns_their_value(learner, kind):
    trainer, start, batches, calls = learner
    trainer.restore(start)
    rng, means = np.random.default_rng(0), []
    for index in range(calls):
        if index == calls // 2:
            trainer.take_metrics()
            means.clear()
        batch, drawn = with_rewards(batches[index % len(batches)], REWARDS[kind], rng)
        trainer.progress = index / calls
        trainer.learn_from(batch)
        means.append(drawn.mean())
    metrics = trainer.take_metrics()
    # Weighted QMIX's own mixer is optimistic on purpose.
    columns = "central_q/team", "mean_q/team", "mean_q/agent", "mean_q", "mean_target/agent"
    value = next(metrics[name] for name in columns if name in metrics)
    assert value == pytest.approx(np.mean(means) / (1 - GAMMA), rel=0.1)


@pytest.mark.full
@pytest.mark.trains_long
def test_refers_plain_sum_stays_within_what_rewards_allow_after_many_updates(tmp_path):
    flags = "--env=gymnasium:Pendulum-v1", "--steps=8000", "--set=samples_per_insert=256"
    assert call("train", "refer", *flags, f"--out={tmp_path}").status == 0
    # A step costs at most 16.3, and an average row has half of 200 steps left.
    values = [float(x) for row in metric_rows(tmp_path, "trainer") if (x := row["mean_q/agent"])]
    assert values and all(-1630 < x < 0 for x in values)
