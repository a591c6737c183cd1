"""A user's network with dropout and batch norm, from the command to `load_policy`."""

import json

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf

import covey
from covey.runs.checkpoints import CheckpointStore
from tests.conformance import investment
from tests.conformance.investment import Investment
from tests.conformance.variants import small_settings
from tests.launchers import machines
from tests.second_host import two_hosts

pytestmark = pytest.mark.full


class Torso(snt.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = snt.Linear(16), snt.BatchNorm(True, True)
        self.dropout = snt.Dropout(0.2)

    def __call__(self, rows, is_training):
        return self.dropout(tf.nn.relu(self.norm(self.linear(rows), is_training)), is_training)


def make_network(role, group):
    return Torso() if role == "policy" else None


class Witnessed(Investment):
    """Pays each agent how far its action is from the one that `policy` gives it alone."""

    def __init__(self, policy):
        super().__init__()
        self._policy = policy

    def _open_step(self):
        self._observations, infos = super()._open_step()
        return self._observations, infos

    def step(self, actions):
        alone = {x: self._policy({x: self._observations[x]})[x] for x in actions}
        observations, _, *rest = super().step(actions)
        return observations, {x: np.abs(alone[x] - actions[x]).sum() for x in actions}, *rest


@pytest.mark.parametrize("launcher", ["local", machines.LAUNCHPAD, machines.RAY])
@pytest.mark.parametrize("agent", ["mad4pg", "mappo"])
def test_it_is_trained_and_acts_in_an_evaluation_as_it_does_alone(agent, launcher, tmp_path):
    settings = small_settings(agent, network_factory=f"{__name__}:make_network", num_copies=5)
    settings.pop("policy_layers", None)
    arguments = [
        *("train", agent, "--env", f"{investment.__file__}:Investment", "--steps", 2000),
        *(f"--set={name}={json.dumps(value)}" for name, value in settings.items()),
        *("--launcher", launcher, "--out", tmp_path / "run"),
    ]
    with two_hosts() as hosts, machines.on(hosts) as (machine, _):
        command = machine.start("-m", "covey", *arguments, PYTHONPATH=str(machines.ROOT))
        assert command.wait() == 0, command.stderr

    arrays = CheckpointStore(tmp_path / "run/checkpoints").latest().arrays
    (means,) = (x for k, x in arrays.items() if k.startswith("online/") and "mean/average" in k)
    assert np.abs(means).max() > 0.01
    policy = covey.load_policy(tmp_path / "run")
    scores = covey.evaluate(tmp_path / "run", lambda: Witnessed(policy), episodes=20, random=True)
    assert scores["mean_return"] < 1e-4 and scores["random"]["mean_return"] > 0.5
