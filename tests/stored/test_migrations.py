"""The settings and the rows of earlier formats mean what they meant."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import covey
from covey.cli import train
from covey.environments.profile import profile
from covey.environments.registry import EnvironmentSource
from covey.runs import atomic, provenance
from covey.runs.checkpoints import CheckpointStore
from covey.runs.directory import RunDirectory
from covey.runs.migrations import configs
from covey.runs.snapshot_files import read_files
from covey.runs.snapshots import Snapshot
from covey.sweeps import request
from tests.cli.commands import call, refusal
from tests.stored.named import Cues
from tests.sweeps.test_grid import planned

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    ("run", "rate", "period"),
    [
        ("version-1/mad4pg", 0.01, 1),
        ("version-1/maac", 0.02, 1),
        ("version-1/lica", 1, 5),
        ("version-1/refer", 1, 1),
        ("version-1/multi-explore", 0.05, 1),
        ("version-2/refer_targets", 1, 3),
        ("version-2/multi-explore_copies", 1, 3),
    ],
)
def test_a_runs_targets_move_as_they_did(run, rate, period, tmp_path):
    copy = shutil.copytree(HERE / run, tmp_path / "run")
    config = covey.load_experiment(copy).agent.config
    assert (config.target_update_rate, config.target_update_period) == (rate, period)
    reported = provenance.read(RunDirectory(copy)).config
    assert (reported["target_update_rate"], reported["target_update_period"]) == (rate, period)


@pytest.mark.parametrize("run", ["version-1/multi-explore", "version-2/multi-explore_copies"])
def test_a_run_keeps_its_clipping(run, tmp_path):
    copy = shutil.copytree(HERE / run, tmp_path / "run")
    path = copy / "config.toml"
    path.write_text(path.read_text().replace("critic_clipping = 10.0", "critic_clipping = 7"))
    config = covey.load_experiment(copy).agent.config
    assert (config.policy_max_gradient_norm, config.critic_max_gradient_norm) == (0.1, 7)


@pytest.mark.parametrize(
    ("agent", "text", "today"),
    [
        ("maac", "policy_clipping = 3", {"policy_max_gradient_norm": 3}),
        ("refer", "target_update_period = 0", {"target_update_period": 1}),
        ("refer", "target_update_period = 50", {"target_update_rate": 1}),
        ("multi-explore", "target_update_period = 0", {"target_update_period": 1}),
        (
            "multi-explore",
            "critic_clipping = 1\ntarget_update_period = 9",
            {"target_update_rate": 1},
        ),
    ],
)
@pytest.mark.parametrize("named_in_file", [False, True])
def test_a_config_file_means_what_it_meant(
    agent, text, today, named_in_file, tmp_path, monkeypatch
):
    launched = []
    monkeypatch.setattr(train, "_launch", lambda experiment, _: launched.append(experiment))
    (tmp_path / "a.toml").write_text(f'agent = "{agent}"\n' * named_in_file + text)
    flags = "--env=matching", "--config", tmp_path / "a.toml", "--out", tmp_path / "run"
    assert call("train", *[agent] * (not named_in_file), *flags).status == 0
    builder, source = launched[0].agent, EnvironmentSource(Cues, {"continuous": agent == "refer"})
    config = builder.resolve(profile(source, builder.needs_state), 1000)
    assert {name: getattr(config, name) for name in today} == today


def test_a_file_with_both_spellings_is_refused(tmp_path):
    (tmp_path / "a.toml").write_text("policy_clipping = 3\npolicy_max_gradient_norm = 4")
    flags = "--env=matching", "--config", tmp_path / "a.toml"
    assert "policy_clipping" in refusal("train", "maac", *flags)


def test_a_users_own_settings_of_those_names_are_left_alone():
    values = {"agent": "mine.py:Mine", "policy_clipping": 1, "target_update_period": 0, "c_max": 2}
    assert configs.completed(values) == values
    subclass = values | {"score_penalty": 0, "own_action": "input"}
    assert configs.completed(subclass)["policy_max_gradient_norm"] == 1


def test_a_sweep_goes_on_in_its_folders(tmp_path):
    text = 'agents = ["maac", "ppo"]\nenv = "matching"\nseeds = 1\ncritic_clipping = 2\n'
    (tmp_path / "a.toml").write_text(f"{text}[vary]\npolicy_clipping = [1, 3]")
    runs = planned(tmp_path / "a.toml")
    cases = "maac,policy_clipping=1", "maac,policy_clipping=3", "ppo"
    assert list(runs) == [f"matching/{case}/seed-0" for case in cases]

    values = runs["matching/maac,policy_clipping=3/seed-0"]
    assert (values["policy_max_gradient_norm"], values["critic_max_gradient_norm"]) == (3, 2)
    asked = 'agent = "maac"\nenv = "matching"\nseed = 0\ncritic_clipping = 2\npolicy_clipping = '
    (tmp_path / request.NAME).write_text(f"{asked}3")
    assert request.difference(tmp_path / request.NAME, values) is None
    (tmp_path / request.NAME).write_text(f"{asked}1")
    _, clause = request.difference(tmp_path / request.NAME, values)
    assert clause == "policy_max_gradient_norm = 1, not 3"


def test_refers_rows_hold_the_density_from_before_the_tanh():
    store = CheckpointStore(HERE / "version-1/refer/checkpoints")
    store.latest()
    (rows,) = store.replay("replay")
    u, mean, log_prob = (
        rows[f"extras/behaviour/red/{key}"] for key in ("unsquashed_action", "mean", "log_prob")
    )
    expected = -((u - mean) ** 2 + np.log(2 * np.pi)).sum(axis=-1) / 2  # σ is 1.
    real = rows["valid"][:, 0]
    assert real.sum() > 20
    np.testing.assert_allclose(log_prob[real], expected[real], atol=1e-5)


def test_a_snapshot_is_found_while_a_new_one_takes_its_place(stored_run):
    latest = stored_run / "snapshots/latest"
    files, steps = read_files(latest), Snapshot(latest).description.steps
    latest.rename(atomic.places_of(latest)[1])  # Where a kill between the two renames leaves it.
    for path in (stored_run, latest):
        assert Snapshot(path).description.steps == steps
        assert read_files(path) == files
