"""Unlike runs never share a row, and like ones do."""

import pytest

from covey.runs.stored_values import unnamed
from tests.reports.runs import code, compared, noted, rows, write_run


def test_names_hold_only_what_the_user_made_differ(tmp_path):
    for seed in (0, 1):
        for clip in (0.1, 0.2):
            chosen = {"record": {"automatic": ["rollouts"]}, "rollouts": 10 * clip}
            path = tmp_path / f"{seed} {clip}"
            write_run(path, [clip], seed=seed, clip=clip, threads=seed + 1, **chosen)
    for n in (2, 3):
        own = {"agent": "/x/my.py:A", "env": "/y/game.py:G", "env_args": {"N": n, "k": 1}}
        write_run(tmp_path / str(n), [n], **own)
    assert rows(tmp_path) == {
        "game.py:G N=2": {"my.py:A": [2]},
        "game.py:G N=3": {"my.py:A": [3]},
        "spread": {"ppo clip=0.2": [0.2, 0.2], "ppo clip=0.1": [0.1, 0.1]},
    }


def automatic(**settings):
    return settings | {"record": {"automatic": [*settings]}}


def coded(role, name, digest):
    return {"record": code(role, name, digest * 16)}


def team(*agents):
    space = {"kind": "array", "shape": [1], "dtype": "float32", "categories": [], "start": []}
    group = {
        "agents": agents,
        "observation": space,
        "action": {"kind": "box", "shape": [1], "low": [0], "high": [1]},
    }
    return {"team": {"groups": {"all": group}, "state": None}}


CHANGED = {"record": {"changes": [{"steps": 50, "task": False, "what": ["clip: 0.1 to 0.2"]}]}}
LAMBDA, FILE = "lambda in a.py", "/home/game.py:Game"


@pytest.mark.parametrize(
    ("first", "second", "labels"),
    [
        (coded("env", FILE, "a"), coded("env", FILE, "b"), "game.py:Game #{}/ppo|aaaaaaa|bbbbbbb"),
        (coded("env", FILE, "a"), {"env": FILE}, "game.py:Game #{}/ppo|aaaaaaa|unrecorded"),
        (coded("env", LAMBDA, "a"), coded("env", LAMBDA, "b"), LAMBDA + " #{}/ppo|aaaaaaa|bbbbbbb"),
        ({"env": "/a/e.py:E"}, {"env": "/b/e.py:E"}, "/{}/e.py:E/ppo|a|b"),
        (
            coded("network_factory", LAMBDA, "a"),
            coded("network_factory", LAMBDA, "b"),
            "spread/ppo network_factory=lambda in a.py #{}|aaaaaaa|bbbbbbb",
        ),
        (
            coded("player of prey", "/runs/prey", "a"),
            coded("player of prey", "/runs/prey", "b"),
            "spread frozen prey=/runs/prey #{}/ppo|aaaaaaa|bbbbbbb",
        ),
        (
            coded("agent", "/a.py:A", "a"),
            coded("agent", "/a.py:A", "b"),
            "spread/a.py:A #{}|aaaaaaa|bbbbbbb",
        ),
        ({}, {"groups": {"all": ["a", "b"]}}, "spread/ppo{}|| groups={all=[a,b]}"),
        (automatic(num_copies=1), automatic(num_copies=2), "spread/ppo num_copies={}|1|2"),
        (automatic(num_copies=1), {"num_copies": 2}, "spread/ppo num_copies={}|auto|2"),
        ({"memory_size": 4}, {"recurrent": True}, "spread/ppo recurrent={}|false|true"),
        ({}, CHANGED, "spread/ppo{}|| (changed at 50 steps: clip: 0.1 to 0.2)"),
        ({"env_args": {"x": 1}}, {"env_args": {"x": True}}, "spread x={}/ppo|1|true"),
        ({"env_args": {"x": 1}}, {"env_args": {"x": "1"}}, "spread x={}/ppo|1|'1'"),
        ({"env_args": {"x": [1]}}, {"env_args": {"x": (1,)}}, "spread x={}/ppo|[1]|(1,)"),
        ({"record": team("a")}, {"record": team("a", "b")}, "spread agents={}/ppo|1|2"),
        ({"method_name": "Ours"}, {"method_name": "ours"}, "spread/{}|Ours|ours"),
        ({"method_name": "Ours"}, {"method_name": "Ours", "agent": "vpg"}, None),
        ({"method_name": "ppo clip=0.1"}, {"method_name": "ppo clip=0.1", "clip": 0.3}, None),
        (
            {"task_name": "Hard"},
            {"task_name": "Hard", "env": "recall"},
            "Hard environment={}/ppo|spread|recall",
        ),
        (
            {"env": unnamed(), "record": team("cat")},
            {"env": unnamed(), "record": team("dog")},
            None,
        ),
    ],
)
def test_unlike_runs_get_a_row_each(first, second, labels, tmp_path):
    write_run(tmp_path / "a", [1], seed=1, **first)
    write_run(tmp_path / "b", [2], seed=2, **second)
    found = {f"{task}/{x}": own for task, each in rows(tmp_path).items() for x, own in each.items()}
    assert sorted(found.values()) == [[1], [2]]
    if labels:
        form, one, other = labels.split("|")
        assert found == {form.replace("{}", one): [1], form.replace("{}", other): [2]}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (coded("env", FILE, "a"), coded("env", "/moved/game.py:Game", "a")),
        ({"env_args": {"as_team": True}, "record": team("a")}, {"record": team("a")}),
        ({"memory_size": 4}, {"memory_size": 8}),  # Neither is recurrent.
        (automatic(num_copies=5), {"num_copies": 5}),
        ({}, {"replicas": 1, "groups": {}}),  # The first is from before the setting.
        ({"env_args": {"api_key": "first-key"}}, {"env_args": {"api_key": "second-key"}}),
        ({"env_args": {"a": 1, "b": 2}}, {"env_args": {"b": 2, "a": 1}}),
    ],
)
def test_like_runs_share_a_row(first, second, tmp_path):
    write_run(tmp_path / "a", [1], seed=1, **first)
    write_run(tmp_path / "b", [2], seed=2, **second)
    assert [*rows(tmp_path).values()] == [{"ppo": [1, 2]}]


def test_the_users_names_are_the_labels_and_hide_no_difference(tmp_path):
    for seed, clip in enumerate([0.1, 0.1, 0.3]):
        write_run(
            tmp_path / str(seed), [seed], seed=seed, clip=clip, method_name="Ours", task_name="Hard"
        )
    write_run(tmp_path / "other", [5], agent="vpg", method_name="Theirs", task_name="Hard")
    assert rows(tmp_path) == {
        "Hard": {"Theirs": [5], "Ours clip=0.3": [2], "Ours clip=0.1": [0, 1]}
    }
    assert noted(compared(tmp_path), "called Ours differ in clip")


def test_a_run_whose_task_changed_counts_from_then_on(tmp_path):
    change = {"steps": 200, "task": True, "what": ["N: 3 to 4"]}
    write_run(tmp_path / "a", [9, 9, 1, 2], ends={200: [9]}, record={"changes": [change]})
    (entry,) = compared(tmp_path).tasks[0].entries
    assert entry.method == "ppo (another task until 200 steps: N: 3 to 4)"
    assert entry.curves["steps"].at.tolist() == [300, 400] and entry.runs[0].ends == []


def test_budgets_that_a_study_varies_are_methods(tmp_path):
    write_run(tmp_path / "a", [1], steps=100)
    write_run(tmp_path / "b", [2, 3], steps=200)
    assert rows(tmp_path) == {"spread": {"ppo steps=100": [1], "ppo steps=200": [2]}}


def test_settings_that_were_tuned_for_each_task_are_named(tmp_path):
    write_run(tmp_path / "a", [1], clip=0.1)
    write_run(tmp_path / "b", [2], clip=0.3, env="recall")
    comparison = compared(tmp_path)
    assert comparison.methods == ["ppo"] and noted(comparison, "from task to task in clip")
