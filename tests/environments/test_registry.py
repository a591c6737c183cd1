import re
import subprocess
import sys
from pathlib import Path

import pytest

from covey.environments.registry import EnvironmentSource, normalised
from covey.errors import UsageError
from tests.environments import awkward
from tests.environments.playing import make, over_time, play

SPREAD = "pettingzoo:mpe2/simple_spread"


def test_a_factory_in_a_file_is_found_from_any_directory(tmp_path, monkeypatch):
    source = "import gymnasium\ndef build(g): return gymnasium.make('Pendulum-v1', g=g)\n"
    (tmp_path / "my_pendulum.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    name = normalised("my_pendulum.py:build")
    monkeypatch.undo()
    assert name == f"{tmp_path.resolve()}/my_pendulum.py:build"
    assert make(name, g=3.0).time_limit == 200
    with pytest.raises(UsageError, match="pass --env-arg g=VALUE"):
        make(name)


def test_normalised_names():
    assert normalised(awkward.OddIds) == "tests.environments.awkward:OddIds"
    assert make("tests.environments.awkward:OddIds").spec.num_agents == 6
    for unchanged in ("spread", SPREAD, lambda: None):
        assert normalised(unchanged) == unchanged


@pytest.mark.parametrize(
    ("factory", "arguments", "message"),
    [
        ("spred", {}, "Did you mean 'spread'"),
        ("petingzoo:mpe2/simple_spread", {}, "Did you mean 'pettingzoo'"),
        ("gym:Pendulum-v1", {}, "Did you mean 'gymnasium'"),
        ("pettingzoo:simple_spread", {}, "must name a family"),
        ("pettingzoo:mpe/simple_spread", {}, "Did you mean 'mpe2'"),
        ("pettingzoo:mpe2/simple_spread_v1", {}, "Did you mean 'simple_spread'"),
        ("pettingzoo:sisl/persuit", {}, "Did you mean 'pursuit'"),
        ("openspiel:kuhn", {}, "kuhn_poker"),
        ("openspiel:kuhn_poker", {"playrs": 3}, "players"),
        ("gymnasium:Pendulum", {}, "Did you mean 'Pendulum-v1'"),
        ("missing.py:build", {}, "no such file"),
        ("tests.environments.awkward:LENGTH", {}, "cannot be called"),
        (lambda: None, {}, "returned a NoneType"),
        (lambda: None, {"N": 1}, "takes no arguments"),
        ("spread", {"n": 4}, "Did you mean 'N'"),
        ("spread", {"continuous": True}, "Did you mean 'continuous_actions'"),
        ("spread", {"N": 2.5}, "N = 2.5: it should be a whole number from 1 to 200"),
        ("spread", {"N": True}, "whole number"),
        ("spread", {"max_cycles": float("nan")}, "whole number"),
        ("spread", {"local_ratio": 2}, "from 0 to 1"),
        ("spread", {"continuous_actions": "no"}, "true or false"),
        (SPREAD, {"max_cycle": 3}, "Did you mean 'max_cycles'"),
        (SPREAD, {"max_cycles": "ten"}, "should be a number"),
        (SPREAD, {"local_ratio": 2}, "local_ratio=2.*between 0 and 1"),
        ("pettingzoo:sisl/pursuit", {"n_pursuer": 3}, "Did you mean 'n_pursuers'"),
        ("gymnasium:Pendulum-v1", {"max_steps": 3}, "Did you mean 'max_episode_steps'"),
    ],
)
def test_bad_names_and_arguments(factory, arguments, message):
    with pytest.raises(UsageError, match=message):
        EnvironmentSource(factory, arguments).make(1, 0)


def test_a_fault_in_a_factory_keeps_its_traceback():
    with pytest.raises(ValueError, match="invalid literal") as raised:
        make(lambda: int("x"))
    assert not isinstance(raised.value, UsageError)


def test_named_groups_move_observations_actions_and_rewards():
    named = make("recall", copies=5, with_state=True, N=3, groups={"ends": ["agent_2", "agent_0"]})
    assert {name: group.agents for name, group in named.spec.groups.items()} == {
        "agent": ("agent_1",),
        "ends": ("agent_2", "agent_0"),
    }
    view = named.reset()
    assert (view.observation["ends"][..., 0] == view.state[:, [2, 0]]).all()
    actions = {name: seen[..., :1].copy() for name, seen in view.observation.items()}
    actions["ends"][:, 0] = 0
    reward = [named.step(actions) for _ in range(2)][-1].reward
    assert (reward["ends"].tolist(), reward["agent"].tolist()) == ([[-1, 0]] * 5, [[0]] * 5)


def test_named_groups_may_join_agents_of_different_prefixes():
    environment = make(awkward.OddIds, groups={"team": ["alice", 3, ("red", 1)]})
    assert environment.spec.groups["team"].agents == ("alice", "3", "('red', 1)")
    assert over_time(play(environment, 1)[1], lambda s: s.discount["team"]) == [[1, 1, 1]]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"a": ["agent_9"]}, "unknown agent 'agent_9'"),
        ({"a": ["agent_0"], "b": ["agent_0"]}, "twice"),
        ({"a": ["agent_0", "agent_1"]}, "observation spaces differ"),
        ({"agent_kind1": ["agent_1"]}, "is taken"),
        ({"a/b": ["agent_0"]}, "only ASCII letters"),
        ({"a": []}, "one or more"),
        ({"a": "agent_0"}, "must be a list"),
    ],
)
def test_bad_groups(groups, message):
    with pytest.raises(UsageError, match=message):
        make(awkward.UnlikeNamesakes, groups=groups)


def test_the_registry_is_light_and_no_module_imports_tensorflow():
    script = """
import importlib, pkgutil, sys
import covey.environments.registry
assert not {"numpy", "gymnasium", "pettingzoo"} & set(sys.modules)
for module in pkgutil.walk_packages(covey.environments.__path__, "covey.environments."):
    importlib.import_module(module.name)
assert not {"tensorflow", "acme", "gym"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_manuals_example_runs():
    manual = (Path(__file__).parents[2] / "docs" / "environments.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    exec(example, {})
