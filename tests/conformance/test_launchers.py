"""Each variant under the launchers of several processes, on a host with no way out."""

import json

import pytest

import covey
from tests.conformance import investment
from tests.conformance.investment import GOES_ON, TERMINATION, TIME_LIMIT, Investment, habits_of
from tests.conformance.variants import VARIANTS
from tests.launchers import machines
from tests.second_host import two_hosts

pytestmark = pytest.mark.full


@pytest.mark.parametrize("launcher", [machines.LAUNCHPAD, machines.RAY])
@pytest.mark.parametrize("player", VARIANTS, ids=str)
def test_it_learns_and_then_resumes_in_one_process(player, launcher, tmp_path):
    settings = player.settings | {"num_copies": 5, "evaluation_episodes": 10}
    arguments = [
        *("train", player.agent, "--env", f"{investment.__file__}:Investment", "--out", tmp_path),
        *("--steps", player.steps, "--launcher", launcher, "--executors", 2),
        *(f"--set={name}={json.dumps(value)}" for name, value in settings.items()),
        *(f"--env-arg={name}={json.dumps(value)}" for name, value in player.env_args.items()),
    ]
    with two_hosts() as hosts, machines.on(hosts) as (machine, _):
        command = machine.start("-m", "covey", *arguments)
        assert command.wait(500) == 0, command.stderr

    habits = habits_of(covey.load_policy(tmp_path), Investment(**player.env_args))
    assert min(habits["first answer"], habits["later answer"]) > 0.65, habits
    assert min(habits[GOES_ON], habits[TIME_LIMIT]) > 0.6 and habits[TERMINATION] < 0.4, habits
    resumed = covey.launchers.local.run(covey.load_experiment(tmp_path))
    assert resumed.steps == player.steps and resumed.updates > 0
