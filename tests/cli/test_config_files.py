import pytest

from covey.launchers.experiment_files import config_values, experiment_from
from covey.runs import config_file
from tests.cli.commands import call, refusal

TEXT = 'agent = "ddpg"  # γ\nenv = "spread"\npolicy_layers = [8, 8]\n\n[env_args]\nN = 2\n'
VALUES = {"agent": "ddpg", "env": "spread", "policy_layers": [8, 8], "env_args": {"N": 2}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_is_read_as_editors_save_it(encoding, newline, tmp_path):
    (tmp_path / "a.toml").write_text(TEXT, encoding=encoding, newline=newline)
    assert config_file.read(tmp_path / "a.toml") == VALUES


def test_another_encoding_is_refused_with_the_fix(tmp_path):
    (tmp_path / "a.toml").write_text(TEXT, encoding="utf-16")
    assert "Save it as UTF-8" in refusal("train", "--config", tmp_path / "a.toml")


def test_numbers_and_switches_may_be_in_quotes(tmp_path):
    (tmp_path / "a.toml").write_text(
        'steps = "200"\ndiscount = "0.5"\nrecurrent = "false"\n' + TEXT
    )
    experiment = experiment_from(config_file.read(tmp_path / "a.toml"), None)
    config = experiment.agent.config
    assert (experiment.steps, config.discount, config.recurrent) == (200, 0.5, False)


def test_what_is_written_is_read_back(tmp_path):
    values = {"env_args": {"a": None, "b": [1, None], "c d": {"e": 'say "\\"'}}, "steps": 3}
    (tmp_path / "a.toml").write_text(config_file.as_text(values))
    assert config_file.read(tmp_path / "a.toml") == values


def test_a_runs_config_starts_its_like_and_flags_override_it(stored_run, tmp_path):
    new = tmp_path / "new"
    flags = ["--steps=10", "--set=n-step=2", "--env-arg=max_cycles=5", "--out", new]
    status, out, err = call("train", "--config", stored_run / "config.toml", *flags)
    assert status == 0, err
    assert "too few steps for an update" in out
    old = config_values(experiment_from(config_file.read(stored_run / "config.toml"), None))
    changes = {"steps": 10, "n_step": 2, "env_args": {"max_cycles": 5}}
    assert (new / "config.toml").read_text() == config_file.as_text(old | changes)
