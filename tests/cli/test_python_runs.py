"""Runs that were built in Python, and how they go on."""

import functools
import json

import pytest

import covey
from covey import import_paths
from covey.agents import ddpg
from covey.launchers import local
from tests.cli.commands import call, refusal, saved_steps, spawn
from tests.environments import awkward

UNGUARDED = """
import covey
from tests.environments import awkward

def make():
    return awkward.Plain()

agent = covey.agents.ddpg.Builder()
covey.launchers.local.run(covey.Experiment(agent=agent, environment_factory=make, steps=10))
"""


class OwnBuilder(ddpg.Builder):
    pass


def short_run(directory, **options):
    """It ends before its first update, which spares the test a compilation."""
    config = ddpg.Config(policy_layers=(4,), critic_layers=(4,), min_replay_size=1000)
    settings = covey.RunSettings(evaluation_episodes=2)
    options = {"agent": OwnBuilder(config), "steps": 12, "settings": settings} | options
    return local.run(covey.Experiment(directory=directory, **options))


def test_the_command_resumes_a_run_with_an_own_agent_environment_and_groups(tmp_path):
    groups = {"left": ["agent_0"], "right": ["agent_1"]}
    arguments = {"continuous_actions": False}
    short_run(tmp_path, environment_factory=awkward.Plain, env_args=arguments, groups=groups)
    assert call("resume", tmp_path, "--steps=24").status == 0
    assert saved_steps(tmp_path) == 24
    scores = json.loads(call("evaluate", tmp_path, "--json", "--episodes=2").out)
    assert scores["group_returns"].keys() == groups.keys()


def test_a_run_with_a_lambda_goes_on_only_from_python(tmp_path):
    def factory():
        return awkward.Plain()

    short_run(tmp_path, environment_factory=factory)
    assert "Experiment(resume=True)" in refusal("resume", tmp_path)
    assert "Name it with --env" in refusal("evaluate", tmp_path)
    assert short_run(tmp_path, environment_factory=factory, steps=24, resume=True).steps == 24
    assert covey.evaluate(tmp_path, factory, episodes=2)["episode_length"] == awkward.LENGTH


def test_a_script_without_a_main_guard_is_not_run_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "unguarded.py").write_text(UNGUARDED)
    message = refusal("train", "ddpg", "--env=unguarded.py:make", "--steps=10")
    assert 'under `if __name__ == "__main__":`' in message
    assert not (tmp_path / "runs").exists()


def test_only_what_can_be_imported_again_has_a_path(tmp_path):
    file = tmp_path / "shadowed.py"
    file.write_text("def make(): return 1\nfirst = make\ndef make(): return 2\n")
    first, second = import_paths.load_module(str(file)).first, import_paths.load(f"{file}:make")
    assert import_paths.path_of(second) == f"{file}:make"
    assert import_paths.path_of(awkward.Plain) == "tests.environments.awkward:Plain"
    for nameless in (first, lambda: 0, functools.partial(second), awkward.Plain().reset):
        assert import_paths.path_of(nameless) is None
    assert import_paths.path_of(import_paths.load(f"{file}:first")) == f"{file}:first"


@pytest.mark.parametrize("program", [("-m", "package.script"), ("package/script.py",)])
def test_a_running_script_is_found_again_and_not_imported_twice(program, tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "script.py").write_text(
        "from covey.import_paths import load, path_of\n"
        "def make(): pass\n"
        "print(path_of(make), load(path_of(make)) is make)\n"
    )
    location = "package.script" if "-m" in program else tmp_path / "package" / "script.py"
    assert spawn(program=program, cwd=tmp_path).out == f"{location}:make True\n"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frozen": ["agent"]}, "frozen should be a dict"),
        ({"frozen": {"agent": ["random"]}}, r"frozen\['agent'\] is a list"),
        ({"groups": [["agent_0"]]}, "groups should be a dict"),
        ({"env_args": [("N", 2)]}, "env_args should be a dict"),
        ({"init_from": ["a", "b"]}, "init_from should be the path"),
        ({"settings": {"threads": 2}}, "settings should be a covey.RunSettings"),
    ],
)
def test_a_part_of_the_wrong_type_is_named(changes, message, tmp_path):
    with pytest.raises(covey.UsageError, match=message):
        short_run(tmp_path, environment_factory="spread", **changes)


def test_so_is_a_list_of_players(stored_run):
    with pytest.raises(covey.UsageError, match=r"players\['agent'\] is a list"):
        covey.evaluate(stored_run, players={"agent": ["random"]})
