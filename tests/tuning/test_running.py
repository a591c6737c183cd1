"""Whole searches, with a process for each run."""

import signal

import optuna
import pytest

from covey.runs import config_file
from covey.runs.directory import RunDirectory
from tests.cli.commands import call, files_in, finish, refusal, saved_steps, started, wait_until
from tests.environments import awkward
from tests.launchers.conftest import both_machines, machine  # noqa: F401 - fixtures.
from tests.launchers.machines import ROOT, needs
from tests.reports.runs import read_csv

pytestmark = pytest.mark.full

GAME = """
import numpy as np
from gymnasium import Env, spaces

class Aim(Env):
    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, api_key):
        assert api_key == "hunter2"

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.uniform(-0.8, 0.8, 1).astype(np.float32)
        return self.target, {}

    def step(self, action):
        return self.target, -abs(float(action[0] - self.target[0])), True, False, {}
"""
SEARCH = """
agent = "ppo"
env = "game.py:Aim"
steps = 4000
policy_layers = [8]
critic_layers = [8]
finalists = 1
seeds = 2

[env_args]
api_key = "hunter2"
"""
FLAGS = "--steps=50", "--set=min_replay_size=100000", "--set=evaluation_episodes=2"


class Broken(awkward.Plain):
    """It passes the check before a search, whose own process is not a run's."""

    def reset(self, *arguments, **keywords):
        import sys

        if "train" in sys.argv or "resume" in sys.argv:
            raise RuntimeError("no licence for the simulator")
        return super().reset(*arguments, **keywords)


def test_a_search_outlasts_ctrl_c_and_a_failure_and_writes_a_config_that_trains(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "game.py").write_text(GAME)
    (tmp_path / "aim.toml").write_text(SEARCH)
    out = tmp_path / "runs/aim"
    # A rate of 1e-9 learns nothing, and 7 rollouts cannot be shared among the copies.
    tune = "tune", "aim.toml", "--jobs=2", "--set=num_copies=10"
    tune += "--space=policy_learning_rate=1e-9,2e-9", "--space=rollouts=7,100", "--trials=3"
    with started(*tune) as process:
        wait_until(lambda: any(out.glob("trials/*/*/metrics/executors.csv")), process)
        process.send_signal(signal.SIGINT)
        status, earlier, err = finish(process)
    assert status == 130 and "The same command goes on" in err

    status, printed, err = call(*tune)
    assert status == 0, printed + err
    rows = read_csv(out / "trials.csv")
    assert {(x["rollouts"], x["state"]) for x in rows} == {("7", "failed"), ("100", "complete")}
    assert sum(x["state"] == "complete" for x in rows) == 3
    assert (
        "cannot be shared evenly" in earlier + printed and "No trial beat the defaults" in printed
    )
    assert "policy_learning_rate" not in config_file.read(out / "best.toml")
    assert len(optuna.load_study(study_name=None, storage=f"sqlite:///{out}/study.db").trials) > 3
    telling = [x for x, data in files_in(out).items() if b"hunter2" in bytes(x) + data]
    assert {x.stat().st_mode & 0o77 for x in telling} == {0} and "hunter2" not in printed

    before = files_in(out / "trials", out / "reruns")
    assert call(*tune).status == 0 and files_in(out / "trials", out / "reruns") == before
    assert "steps_of_a_run = 4000, not 5000" in refusal(*tune, "--steps=5000")
    assert "the space of rollouts = 7,100, not" in refusal(*tune, "--space=rollouts=10,100")
    assert call("train", "--config", out / "best.toml", "--out=best").status == 0
    assert saved_steps(tmp_path / "best") == 4000
    (tmp_path / "game.py").write_text(GAME.replace("0.8", "0.7"))
    assert "game.py:Aim has changed since" in refusal(*tune, "--trials=4")


def test_a_search_prunes_and_finds_what_beats_poor_defaults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "game.py").write_text(GAME)
    # With so small a clip and one pass, the default rate is far too low.
    poor = "policy_epochs = 1\npolicy_minibatches = 1\nrollouts = 500\nsteps = 20000"
    (tmp_path / "aim.toml").write_text(SEARCH.replace("steps = 4000", poor))
    flags = "--space=policy_learning_rate=1e-9,0.001,0.05", "--trials=8", "--jobs=2"
    status, printed, err = call("tune", "aim.toml", *flags)
    assert status == 0, printed + err
    out = tmp_path / "runs/aim"
    best = config_file.read(out / "best.toml")
    assert (best["policy_learning_rate"], best["method_name"]) == (0.05, "ppo, tuned"), printed
    pruned = [x for x in read_csv(out / "trials.csv") if x["state"] == "pruned"]
    assert pruned, printed
    for row in pruned:
        assert 7000 <= saved_steps(out / f"trials/{row['trial']}/seed-1000") < 20_000
    assert call("report", out / "reruns").status == 0
    rows = read_csv(out / "reruns/report/scores.csv")
    assert [(x["method"][:11], x["runs"]) for x in rows] == [
        ("ppo, trial-", "2"),
        ("ppo, defaul", "2"),
    ]
    assert RunDirectory(out / "reruns/defaults/seed-1002").exists()


def test_a_search_whose_every_trial_fails_gives_up(tmp_path):
    environment = "--env=tests.tuning.test_running:Broken"
    status, out, err = call("tune", "ddpg", environment, *FLAGS, "--jobs=1", "--out", tmp_path)
    assert status == 1 and "5 trials in a row failed" in err
    assert out.count("failed: RuntimeError: no licence for the simulator") == 5


@needs("ray")
def test_a_search_runs_on_ray(machine, tmp_path):  # noqa: F811
    flags = "--trials=2", "--finalists=1", "--seeds=2", "--launcher=ray", "--out", tmp_path / "out"
    command = machine.start(
        "-m", "covey", "tune", "ddpg", "--env=recall", *FLAGS, *flags, PYTHONPATH=ROOT
    )
    assert command.wait() == 0, command.stdout + command.stderr
    assert [x["state"] for x in read_csv(tmp_path / "out/trials.csv")] == ["complete"] * 2
    assert [*map(saved_steps, tmp_path.glob("out/reruns/*/seed-*"))] == [50] * 4
    machine.assert_no_process_is_left()
