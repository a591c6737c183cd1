"""A run that meets a NaN or an infinity names its source, and keeps what it had saved."""

import json
import re

import numpy as np
import pytest

from covey.environments.tasks.spread import Spread
from covey.runs.array_files import read_arrays, write_arrays
from tests.cli.commands import call, files_in
from tests.conformance.variants import small_settings


class NanObservation(Spread):
    """Only with several copies, so that the check before a run, which has one, sees nothing."""

    def observe(self):
        observation = super().observe()
        observation["agent"][1:, 2][self.elapsed[1:] == 3] = np.nan
        return observation


class InfiniteReward(Spread):
    def advance(self, actions):
        reward = {name: values.copy() for name, values in super().advance(actions).items()}
        reward["agent"][1:, 1] = np.inf
        return reward


class OverflowingReward(Spread):
    """Each reward is finite, and the sum of two is not."""

    def advance(self, actions):
        return {name: np.full_like(x, 3e38) for name, x in super().advance(actions).items()}


class HugeReward(Spread):
    """Its square is too large for float32."""

    size = 1e25

    def advance(self, actions):
        return {name: x * np.float64(self.size) for name, x in super().advance(actions).items()}


class UnrepresentableReward(HugeReward):
    """Only with several copies."""

    size = property(lambda self: 1e40 if self.num_copies > 1 else 1)


def failure_of_resume(run, *flags):
    saved = run / "checkpoints", run / "snapshots"
    before = files_in(*saved)
    status, out, err = call("resume", run, "--steps=1000", *flags)
    assert (status, out) == (1, ""), err
    assert files_in(*saved) == before
    return err


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("NanObservation", "the environment gave agent 'agent_2' nan in its observation"),
        ("InfiniteReward", "the environment gave agent 'agent_1' inf in its reward"),
        ("UnrepresentableReward", "-inf in its reward, or a number too large for float32"),
        pytest.param("OverflowingReward", "too large for float32", marks=pytest.mark.full),
    ],
)
def test_from_the_environment(stored_run, task, message):
    assert message in failure_of_resume(stored_run, f"--set=env={__name__}:{task}")


@pytest.mark.parametrize(
    "agent",
    ["ppo", *(pytest.param(x, marks=pytest.mark.full) for x in ("refer", "maac", "lica"))],
)
def test_rewards_that_overflow_an_update_are_named_as_the_cause(agent, tmp_path):
    flags = [f"--set={k}={json.dumps(x)}" for k, x in small_settings(agent).items()]
    flags += ["--env-arg=continuous_actions=false"] * (agent in ("maac", "lica"))
    where = f"--env={__name__}:HugeReward", f"--out={tmp_path}"
    status, _, err = call("train", agent, *where, "--steps=2000", *flags)
    assert status == 1 and re.search(
        r"rewards reach \S+e\+2\d, which is too large for float32", err
    ), err
    assert "learning rate" not in err


def test_from_the_policy_which_the_environment_is_not_blamed_for(stored_run):
    (path,) = stored_run.glob("checkpoints/state-*")
    arrays = dict(read_arrays(path))
    name = next(name for name in arrays if name.startswith("online/policy") and "head/b" in name)
    write_arrays(path, arrays | {name: np.full_like(arrays[name], np.nan)})
    assert "the policy of group 'agent' gave" in failure_of_resume(stored_run)


def test_in_an_evaluation(stored_run):
    status, _, err = call("evaluate", stored_run, "--env", f"{__name__}:NanObservation")
    assert status == 1 and "agent 'agent_2' nan in its observation" in err
