"""A team critic that Covey chose for equal rewards, once play shows that they are not."""

import numpy as np
import pytest

import covey
from covey.agents import maddpg
from covey.environments.cooperation import RewardComparison
from covey.launchers import local
from covey.runs.checkpoints import CheckpointStore
from covey.types import Step, View
from tests.environments import awkward


def compared(rewards):
    """Takes `[step, agent]`, with NaN for an absent agent, who is paid 5."""
    rewards, comparison = np.float32(rewards), RewardComparison()
    view = View({}, {}, {"a": ~np.isnan(rewards)}, {})
    comparison.add(view, Step({"a": np.nan_to_num(rewards, nan=5)}, *[None] * 6))
    return comparison


@pytest.mark.parametrize(
    ("rewards", "shared", "differ", "opposed"),
    [
        ([[0, 0]] * 9, False, False, False),
        ([[-0.01, -0.01]] * 1999, False, False, False),
        ([[1e6, 1e6], [1e6 + 1000, 1e6 + 1000]], True, False, False),
        ([[0, 0, np.nan], [1e-9, 1e-9, 1e-9], [7, np.nan, np.nan]], True, False, False),
        ([[1, 1], [2, 2], [2, 2.001]], False, True, False),
        ([[-3, -3]] * 500 + [[7, -13], [-13, 7]] * 10, False, True, True),
        ([[-3, -3]] * 500 + [[7, -13]] * 19, False, True, False),
        ([[-3, -3]] * 500 + [[7, -3], [-3, 7]] * 10, False, True, False),
        ([[0, 0, 0]] * 500 + [[4, -2, -2]] * 20, False, True, True),
        ([[0] * 8, *np.random.default_rng(0).normal(size=(200, 8))], False, True, False),
        ([[0, 0], [1, 1]] * 250 + [[1, 0], [0, 1]] * 10, False, True, False),
        ([[0, 0]] + [[10, 0]] * 500, False, True, False),
    ],
)
def test_what_rewards_show(rewards, shared, differ, opposed):
    found = compared(rewards)
    assert (found.shared, found.differ, found.opposed) == (shared, differ, opposed)


class Turncoats(awkward.Plain):
    """Both are paid the cue. From their 150th step in one copy, they also get `prizes`."""

    def __init__(self, prizes):
        super().__init__()
        self._prizes, self._paid = dict(zip(self.possible_agents, prizes, strict=True)), 0

    def reward(self, agent, action):
        self._paid += 1
        return float(self.cue) + self._prizes[agent] * (self._paid > 2 * 150)


def experiment(directory, prizes, resume=False, **config):
    return covey.Experiment(
        agent=maddpg.Builder(maddpg.Config(min_replay_size=1000, **config)),
        environment_factory=Turncoats,
        env_args={"prizes": prizes},
        steps=400,
        directory=directory,
        resume=resume,
        settings=covey.RunSettings(num_copies=1, show_progress=False),
    )


def test_rivals_end_the_run_with_nothing_lost_and_a_resume_is_warned(tmp_path, capsys):
    with pytest.raises(covey.UsageError, match=r"by step 200 they are rivals.*critic=centralised"):
        local.run(experiment(tmp_path, [10, -10]))
    assert CheckpointStore(tmp_path / "checkpoints").latest().progress["steps"] == 200
    assert local.run(experiment(tmp_path, [10, -10], resume=True)).steps == 400
    assert "By step 400 they differ" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("prizes", "critic", "warnings"),
    [([10, 0], None, 1), ([10, -10], "team", 1), ([10, -10], "centralised", 0)],
)
def test_a_team_critic_that_may_be_meant_is_pointed_out_once(
    tmp_path, capsys, prizes, critic, warnings
):
    assert local.run(experiment(tmp_path, prizes, critic=critic)).steps == 400
    assert capsys.readouterr().err.count("all learn from their mean") == warnings
