"""With a limit, an agent gives up reward for it, and its run goes on with the same prices."""

import numpy as np
import pytest

import covey
from covey.environments.signals import COSTS
from covey.environments.vectorised import VectorisedTask
from covey.specs import ArraySpec, BoxAction, GroupSpec
from tests.cli.commands import metric_rows
from tests.conformance.variants import make_builder

pytestmark = pytest.mark.trains_long

LENGTH, LIMIT = 5, 1500.0


class Furnace(VectorisedTask):
    """Each agent earns its effort, from 0 to 1. The mean squared effort heats, in large units."""

    cooperative = True

    def __init__(self, num_copies, seed, with_state=False):
        group = GroupSpec(("a", "b"), ArraySpec((1,)), BoxAction((1,), (-1.0,), (1.0,)))
        super().__init__(num_copies, seed, {"agent": group}, None, max_cycles=LENGTH)
        self.effort = np.zeros((num_copies, 2), np.float32)

    def restart(self, copies):
        pass

    def advance(self, actions):
        self.effort = (actions["agent"][..., 0] + 1) / 2
        return self.for_each_agent(self.effort.mean(axis=1))

    def observe(self):
        return {"agent": np.ones((*self.effort.shape, 1), np.float32)}

    def extras(self):
        return {COSTS: {"heat": 1000 * np.square(self.effort).mean(axis=1)}}


@pytest.mark.parametrize(
    ("agent", "steps", "settings"),
    [
        ("mappo", 40_000, {}),
        pytest.param("masac", 12_000, {"samples_per_insert": 64}, marks=pytest.mark.full),
        pytest.param(
            "masac",
            12_000,
            {"recurrent": True, "batch_size": 25, "samples_per_insert": 64},
            marks=pytest.mark.full,
        ),
        pytest.param("mat", 40_000, {}, marks=pytest.mark.full),
    ],
)
def test_it_ends_near_the_best_play_within_the_limit(agent, steps, settings, tmp_path):
    """Without the limit the heat would be 5,000. Within it the best return is 5 √0.3 = 2.74."""
    builder = make_builder(agent, {"limits": {"heat": LIMIT}} | settings)
    quiet = covey.RunSettings(show_progress=False, final_episodes=5, repeatable=True)
    experiment = covey.Experiment(
        agent=builder, environment_factory=Furnace, steps=steps, directory=tmp_path, settings=quiet
    )
    means = covey.launchers.local.run(experiment).latest.means
    assert means["cost/heat"] <= LIMIT and means["mean_return"] > 2.2
    price = float(metric_rows(tmp_path, "trainer")[-1]["multiplier/heat"])
    assert price == pytest.approx(1 / (2000 * 0.52), rel=0.5)  # Where reward and heat balance.

    covey.launchers.local.run(covey.load_experiment(tmp_path, steps=steps * 11 // 10))
    later = float(metric_rows(tmp_path, "trainer")[-1]["multiplier/heat"])
    assert later == pytest.approx(price, rel=0.5)
