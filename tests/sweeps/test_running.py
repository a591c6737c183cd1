import signal

import psutil
import pytest

from tests.cli.commands import call, files_in, finish, refusal, saved_steps, started, wait_until
from tests.environments import awkward
from tests.launchers.conftest import both_machines, machine  # noqa: F401 - fixtures.
from tests.launchers.machines import ROOT, needs
from tests.launchers.runs import wait_for

# So few steps earn no update, and nothing has to be compiled for one.
FLAGS = "--agent=ddpg", "--set=min_replay_size=100000", "--set=evaluation_episodes=2"


class Broken(awkward.Plain):
    def __init__(self):
        raise RuntimeError("no licence for the simulator")


@pytest.mark.full_on_310
def test_a_sweep_outlasts_a_failure_and_a_kill_and_then_does_only_what_is_left(tmp_path):
    sweep = "sweep", *FLAGS, "--seeds=1", "--jobs=1", "--out", tmp_path, "--envs"
    run, broken = tmp_path / "recall/ddpg/seed-0", "tests.sweeps.test_running:Broken"
    with started(*sweep, broken, "recall", "--steps=1e9", "--set=log_period=100") as process:
        wait_until((run / "metrics/executors.csv").exists, process)
        (child,) = psutil.Process(process.pid).children()
        process.kill()
        assert "failed: RuntimeError: no licence for the simulator" in finish(process).out
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    steps = saved_steps(run) + 200  # It has saved, though its sweep was killed.
    assert steps > 200

    status, out, err = call(*sweep, "recall", broken, f"--steps={steps}")
    assert (status, saved_steps(run)) == (1, steps) and "1 of the runs failed" in err
    assert f"[1/2] {run}: mean return -" in out

    before = files_in(run)
    status, out, _ = call(*sweep, "recall", f"--steps={steps}")
    assert status == 0 and "1 are finished" in out
    assert "n_step = its default, not 5" in refusal(*sweep, "recall", "--set=n_step=5")
    assert files_in(run) == before


@pytest.mark.full
def test_ctrl_c_saves_every_run(tmp_path):
    runs = [tmp_path / f"recall/ddpg/seed-{seed}" for seed in (0, 1)]
    flags = "--env=recall", "--jobs=2", "--steps=1e9", "--set=log_period=100", "--out", tmp_path
    with started("sweep", *FLAGS, *flags) as process:
        wait_until(lambda: all((x / "metrics/executors.csv").exists() for x in runs), process)
        process.send_signal(signal.SIGINT)
        status, _, err = finish(process)
    assert status == 130 and "The same command goes on" in err
    assert all(map(saved_steps, runs)) and not (tmp_path / "recall/ddpg/seed-2").exists()


@needs("ray")
@pytest.mark.full_on_310
def test_on_ray_each_run_ends_or_fails_by_itself(machine, tmp_path):  # noqa: F811
    environments = "--envs", "recall", "tests.sweeps.test_running:Broken"
    flags = "--seeds=1", "--steps=50", "--launcher=ray", "--out", tmp_path
    command = machine.start("-m", "covey", "sweep", *FLAGS, *environments, *flags, PYTHONPATH=ROOT)
    assert command.wait() == 1, command.stderr
    assert "no licence for the simulator" in command.stdout
    assert saved_steps(tmp_path / "recall/ddpg/seed-0") == 50
    machine.assert_no_process_is_left()
