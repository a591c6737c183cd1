import shutil
import signal

import numpy as np
import psutil
import pytest

from covey.runs import final_scores
from covey.runs.directory import RunDirectory
from tests.cli.commands import call, files_in, finish, refusal, saved_steps, started, wait_until
from tests.environments import awkward
from tests.launchers.conftest import both_machines, machine  # noqa: F401 - fixtures.
from tests.launchers.machines import ROOT, needs
from tests.launchers.runs import wait_for
from tests.reports.runs import read_csv

# So few steps earn no update, and nothing has to be compiled for one.
FLAGS = "--agent=ddpg", "--set=min_replay_size=100000", "--set=evaluation_episodes=2"


class Broken(awkward.Plain):
    def __init__(self):
        raise RuntimeError("no licence for the simulator")


@pytest.mark.full_on_310
def test_a_sweep_outlasts_a_failure_and_a_kill_and_then_does_only_what_is_left(
    tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)  # Its lines must reach a pipe at once.
    sweep = "sweep", *FLAGS, "--seeds=1", "--jobs=1", "--out", tmp_path, "--envs"
    run, broken = tmp_path / "recall/ddpg/seed-0", "tests.sweeps.test_running:Broken"
    with started(*sweep, broken, "recall", "--steps=1e9", "--set=log_period=100") as process:
        wait_until((run / "metrics/executors.csv").exists, process)
        (child,) = psutil.Process(process.pid).children()
        process.kill()
        counted, failed = finish(process).out.splitlines()
        assert "0 are finished" in counted
        assert "failed: RuntimeError: no licence for the simulator" in failed
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    steps = saved_steps(run) + 200  # It has saved, though its sweep was killed.
    assert steps > 200

    status, out, err = call(*sweep, "recall", broken, f"--steps={steps}")
    assert (status, saved_steps(run)) == (1, steps) and "1 of the runs failed" in err
    (end,) = final_scores.read(RunDirectory(run))
    returns = end.latest.episodes["mean_return"]
    assert f"[1/2] {run}: mean return {np.mean(returns):.4g} over {len(returns)} fresh" in out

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
@pytest.mark.full
def test_on_ray_each_run_ends_or_fails_by_itself(machine, tmp_path):  # noqa: F811
    environments = "--envs", "recall", "tests.sweeps.test_running:Broken"
    flags = "--seeds=1", "--steps=50", "--launcher=ray", "--out", tmp_path
    command = machine.start("-m", "covey", "sweep", *FLAGS, *environments, *flags, PYTHONPATH=ROOT)
    assert command.wait() == 1, command.stderr
    assert "no licence for the simulator" in command.stdout
    assert saved_steps(tmp_path / "recall/ddpg/seed-0") == 50
    machine.assert_no_process_is_left()


GAME = """
from tests.environments import awkward

def make(api_key):
    assert api_key == "hunter2"
    return awkward.Plain()
"""


@pytest.mark.full
def test_seeds_that_are_added_later_are_like_the_first(tmp_path):
    (tmp_path / "game.py").write_text(GAME)
    out = tmp_path / "out"
    environment = f'{{ env = "{tmp_path}/game.py:make", env_args = {{ api_key = "hunter2" }} }}'
    (tmp_path / "a.toml").write_text(f'envs = [{environment}]\n[ddpg]\nmethod_name = "1e-3"')
    sweep = "sweep", tmp_path / "a.toml", *FLAGS, "--jobs=1", "--out", out
    # Alone, the second budget would get more copies than the first.
    printed = [call(*sweep, "--seeds=1", "--steps=100"), call(*sweep, "--seeds=2", "--steps=1000")]
    printed.append(call("report", out))
    assert [x.status for x in printed] == [0, 0, 0], printed
    (row,) = read_csv(out / "report/scores.csv")
    assert [row[x] for x in ("method", "runs", "scored_on")] == ["1e-3", "2", "fresh episodes"]
    telling = [x for x, data in files_in(out).items() if b"hunter2" in bytes(x) + data]
    assert {x.stat().st_mode & 0o77 for x in telling} == {0} and "hunter2" not in str(printed)

    (tmp_path / "game.py").write_text(GAME.replace("Plain()", "Plain(continuous_actions=False)"))
    assert "game.py:make has changed since" in refusal(*sweep, "--seeds=3", "--steps=1000")
    assert "2 are finished" in call(*sweep, "--seeds=2", "--steps=1000").out


@pytest.mark.full
def test_a_sweep_of_format_1_goes_on_and_its_new_seeds_join_the_old(tmp_path):
    run = tmp_path / "tests.stored.named-Cues/vpg/seed-0"
    shutil.copytree(ROOT / "tests/stored/version-1/vpg", run)
    settings = {"policy_layers": 4, "critic_layers": 4, "classifier_layers": 4, "memory_size": 4}
    settings |= {"rollouts": 4, "rollout_length": 5, "label_steps": 1, "num_copies": 2}
    settings |= {"critic_epochs": 1, "critic_minibatches": 1}
    settings |= {"evaluation_episodes": 2, "evaluation_period": 40}
    lines = [f"{key} = {value}" for key, value in settings.items()]
    lines += ["steps = 60", 'env = "tests.stored.named:Cues"', 'agent = "vpg"', "seed = 0"]
    (run / "sweep.toml").write_text("\n".join([*lines, "", "[env_args]", ""]))
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    flags += ["--agents=vpg", "--envs=tests.stored.named:Cues", "--steps=60", "--jobs=1"]
    status, out, err = call("sweep", *flags, "--seeds=2", "--out", tmp_path)
    assert status == 0 and saved_steps(run) == 60, out + err
    assert call("report", tmp_path).status == 0
    (row,) = read_csv(tmp_path / "report/scores.csv")
    assert [row[x] for x in ("method", "runs", "scored_on")] == ["vpg", "2", "fresh episodes"]
