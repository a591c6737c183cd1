"""What a sweep makes of the runs that it finds, without training any."""

import argparse
import shutil
from pathlib import Path
from typing import Any

import pytest

from covey import RunSettings
from covey.agents.registry import config_type
from covey.cli import sweep
from covey.cli.values import parse_settings, parse_value
from covey.errors import UsageError
from covey.runs import config_file, final_scores, provenance
from covey.runs.directory import RunDirectory
from covey.settings import as_field_types, as_type
from covey.sweeps import request
from tests.cli.commands import call, files_in, refusal

FLAGS = "--agent=mad4pg", "--env=spread", "--steps=60", "--seeds=1"
STORED = Path(__file__).parents[1] / "stored/version-1/mad4pg"
REQUEST = 'steps = 60\nenv = "spread"\nagent = "mad4pg"\nseed = 0\n\n[env_args]\n'


def members(out, *flags):
    parser = argparse.ArgumentParser()
    sweep.add_arguments(parser)
    return sweep._planned(parser.parse_args([*flags, f"--out={out}"]))[1]


def settings_of(arguments):
    pairs = [x.removeprefix("--set=") for x in arguments if x.startswith("--set=")]
    return as_field_types(RunSettings, as_field_types(config_type("mad4pg"), parse_settings(pairs)))


@pytest.fixture
def run(tmp_path):
    """The one run of a sweep of format 1, and so without final scores."""
    path = shutil.copytree(STORED, tmp_path / "spread/mad4pg/seed-0")
    (path / "sweep.toml").write_text(REQUEST)
    return path


@pytest.fixture
def finished(run):
    scores = {"steps": 60, "episodes": {"mean_return": [1, 2]}}
    final_scores.write(RunDirectory(run), [final_scores.FinalScores(latest=scores, best=scores)])
    return run


@pytest.mark.parametrize(("asked", "total"), [(60, 60), (30, 60), (90, 90)])
def test_a_run_without_final_scores_is_resumed(asked, total, run, tmp_path):
    (member,) = members(tmp_path, *FLAGS, f"--steps={asked}")
    assert member.scores() is None
    assert member.prepare(alone=True) == ["resume", str(run), f"--steps={total}"]


def test_a_run_with_final_scores_is_finished_until_it_gets_another_name(finished, tmp_path):
    assert "1 are finished" in call("sweep", *FLAGS, "--out", tmp_path).out
    (member,) = members(tmp_path, *FLAGS, "--set=method_name=true")
    assert member.scores() is None
    assert settings_of(member.prepare(alone=True)) == {"method_name": "true"}


@pytest.mark.parametrize(
    "name", ["run.json", "checkpoints/state-000001.npz", "snapshots/best/saved_model.pb"]
)
def test_a_damaged_run_is_named_and_is_not_finished(name, finished, tmp_path, monkeypatch):
    (finished / name).unlink()
    monkeypatch.setattr(sweep, "_run", lambda pending, options: pending)
    status, out, _ = call("sweep", *FLAGS, "--out", tmp_path)
    assert status == 1 and "0 are finished" in out and f"{finished} is damaged" in out


def test_a_run_that_has_lost_its_run_json_is_not_trained_over(finished, tmp_path):
    (finished / "run.json").unlink()
    before = files_in(tmp_path)
    status, out, _ = call("sweep", *FLAGS, "--out", tmp_path)
    assert status == 1 and "failed: it has lost its run.json" in out
    assert files_in(tmp_path) == before


def test_an_added_seed_gets_the_settings_of_the_first(run, tmp_path):
    (added,) = members(tmp_path, *FLAGS[:2], "--steps=1e6", "--seeds=1-1")
    settings = settings_of(added.prepare(alone=True))
    assert settings["discount"] == 0.9 and settings["critic"] == "team"
    assert settings["n_step"] == config_file.read(run / "config.toml")["n_step"]  # A default.
    assert settings["horizon"] == 0  # A setting that came later.
    assert not settings.keys() & {"seed", "steps", "env", "agent", "checkpoint_period"}


@pytest.mark.parametrize(("name", "ending"), [("self_play", "sides"), ("learners", ".discount")])
def test_an_added_seed_gets_the_sides_and_each_learners_settings(name, ending, tmp_path):
    stored = STORED.parents[1] / "version-3-competition" / name
    config = config_file.flattened(provenance.read(RunDirectory(stored)).config)
    agents = [f"--set={key}={x}" for key, x in config.items() if key.endswith(".agent")]
    flags = f"--agent={config['agent']}", f"--env={config['env']}", *agents
    first, added = members(tmp_path, *flags, "--seeds=2")
    request.write(shutil.copytree(stored, first.directory) / request.NAME, first.values)
    pairs = [x.removeprefix("--set=") for x in added.prepare(alone=True) if "--set=" in x]
    settings = {key: as_type(x, Any) for key, x in parse_settings(pairs).items()}
    assert any(key.endswith(ending) and x for key, x in settings.items())
    assert settings == {key: config[key] for key in settings}


@pytest.mark.parametrize(
    "value", ["1e-3", "true", 1e-8, False, [], ["a b", "c#d"], {"red team": ["p#0", 1]}, {}]
)
def test_a_value_comes_back_from_its_flag(value):
    assert parse_value(config_file.as_flag_value(value)) == value


@pytest.mark.parametrize("name", ["sweep.toml", "sweep.log"])
def test_a_users_file_is_not_written_over(name, tmp_path):
    (tmp_path / "spread/mad4pg/seed-0").mkdir(parents=True)
    (tmp_path / "spread/mad4pg/seed-0" / name).write_text("# Mine\n" + REQUEST)
    before = files_in(tmp_path)
    assert f"has {name}, which no sweep wrote" in refusal("sweep", *FLAGS, "--out", tmp_path)
    assert files_in(tmp_path) == before


def test_a_run_that_never_started_is_tried_again(tmp_path):
    (member,) = members(tmp_path, *FLAGS)
    assert member.prepare(alone=True) == member.prepare(alone=True)


def make(**arguments):
    raise RuntimeError("a sweep leaves this to the run")


@pytest.mark.parametrize(
    ("typed", "message"),
    [("(2,3)", None), ("[2,3]", None), ("(2,4)", r"env_args.place = \[2,3\], not \[2,4\]")],
)
def test_a_tuple_was_stored_as_a_list(typed, message, run, tmp_path):
    (member,) = members(tmp_path, *FLAGS[:1], f"--env={__name__}:make", f"--env-arg=place={typed}")[
        :1
    ]
    shutil.copytree(run, member.directory)
    text = REQUEST.replace("spread", f"{__name__}:make") + "place = [2, 3]\n"
    (member.directory / "sweep.toml").write_text(text)
    if message:
        with pytest.raises(UsageError, match=message):
            member.require_unchanged()
    else:
        assert member.prepare(alone=True)[0] == "resume"


def test_a_credential_leaves_an_earlier_sweeps_folder_and_enters_no_new_one(run, tmp_path):
    env, out = f"{__name__}:make", tmp_path / "out"
    former = out / "tests.sweeps.test_member-make,N=2,api_key=hunter2/mad4pg/seed-0"
    shutil.copytree(run, former)
    request = REQUEST.replace("spread", env) + 'N = 2\napi_key = "hunter2"\n'
    (former / "sweep.toml").write_text(request)
    table = f'{{ env = "{env}", env_args = {{ N = 2, api_key = "hunter2" }} }}'
    (tmp_path / "a.toml").write_text(f'agents = "mad4pg"\nseeds = 2\nenvs = [{table}]')
    old, new = members(out, str(tmp_path / "a.toml"))
    old.conceal_credentials()
    commands = [member.prepare(alone=True) for member in (old, new)]
    assert [command[0] for command in commands] == ["resume", "train"]
    assert "hunter2" not in str([*commands, *out.rglob("*")])
    telling = [path for path, data in files_in(out).items() if b"hunter2" in data]
    assert {path.stat().st_mode & 0o77 for path in telling} == {0}
    assert new.directory / "sweep.toml" not in telling
