"""The guides' own commands and scripts, most with fewer steps. test_plain_tensorflow.py has more.

Each runs without the extras that it does not tell its reader to install.
"""

import contextlib
import csv
import importlib.metadata
import io
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import covey
from covey.runs import config_file
from covey.runs.checkpoints import CheckpointStore
from covey.tuning.request import Request
from tests.cli.commands import CHECKOUT, TINY, call, spawn
from tests.environments.own_pythons import own_python
from tests.sweeps.test_grid import planned


@pytest.fixture(autouse=True)
def _in_a_checkout(tmp_path, monkeypatch):
    shutil.copytree(CHECKOUT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    text = (CHECKOUT / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def changed(text, changes):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


def installed_with(extras):
    """Returns the distributions that `pip install 'covey[extras]'` brings."""
    found, waiting = set(), [("covey", extra) for extra in ("", *extras)]
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted not in found:
            found.add(wanted)
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                for need in map(Requirement, importlib.metadata.requires(name) or ()):
                    if not need.marker or need.marker.evaluate({"extra": extra}):
                        waiting += [(canonicalize_name(need.name), x) for x in ("", *need.extras)]
    return {name for name, _ in found}


def missing_modules(guide):
    """Returns the modules that only those extras bring which the guide does not install."""
    commands = "".join(blocks(f"guides/{guide}.md", "sh"))
    found = re.findall(r"^(?:pip|uv tool) install .*'\.\[(.*)\]'$", commands, re.M)
    named = ",".join(found).split(",")
    extras = set(importlib.metadata.metadata("covey").get_all("Provides-Extra")) - {"dev"}
    missing = installed_with(extras) - installed_with(named)
    return {
        module
        for module, providers in importlib.metadata.packages_distributions().items()
        if missing.issuperset(map(canonicalize_name, providers))
    }


def follow(guide, changes):
    """Runs each command, after replacing some of its text. Returns what each printed."""
    script = changed("".join(blocks(f"guides/{guide}.md", "sh")).replace("\\\n", ""), changes)
    with pytest.MonkeyPatch.context() as patch:
        # An earlier test may have loaded one that Python's import system now depends on.
        for module in missing_modules(guide) - {type(x).__module__ for x in sys.meta_path}:
            patch.setitem(sys.modules, module, None)
        lines = [x for x in script.splitlines() if not re.match("(pip|uv tool) install ", x)]
        outcomes = [call(*shlex.split(line)[1:]) for line in lines]
    assert [outcome for outcome in outcomes if outcome.status] == []
    return [outcome.out for outcome in outcomes]


@pytest.mark.parametrize(
    ("agents", "seeds"), [("maac", 1), pytest.param("mad4pg maac mappo", 2, marks=pytest.mark.full)]
)
def test_own_environment(agents, seeds, tmp_path):
    changes = {
        "mad4pg maac mappo": agents,
        "--seeds 5": f"--seeds {seeds}",
        "mad4pg/seed-1": "maac/seed-0",
        "10000": "100",
        "=30": "=2 --set min_replay_size=500",
    }
    checked, _, reported, watched = follow("own-environment", changes)
    assert "No problems found" in checked and "--video winner.gif" in reported
    assert "caught: " in watched and (tmp_path / "winner.gif").read_bytes().startswith(b"GIF")
    with (tmp_path / "runs/herding/report/scores.csv").open(encoding="utf-8-sig") as file:
        rows = {row["method"]: (row["runs"], row["steps"]) for row in csv.DictReader(file)}
    assert rows == dict.fromkeys(agents.split(), (str(seeds), "100"))


def test_rated_agent(tmp_path, monkeypatch):
    rules, program = blocks("guides/rated-agent.md", "python")
    (tmp_path / "rules.py").write_text(rules)
    monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{x}\n" for x in range(9))))
    changes = {
        "--out runs": "--steps 20 --set pool_size=2 --set final_episodes=2 --out runs",
        "first random": "first random --no-exploitability --episodes 5",
        "--opening 2": "--opening 2 --episodes 5",
    }
    checked, _, evaluated, rated, own, played = follow("rated-agent", changes)
    assert "Sides: player_1 against player_2" in checked
    assert "against rules.py:centre_first" in evaluated
    assert re.search(r"^random +0$", rated, re.M) and "tictactoe/latest" in own
    assert re.search(r"^(You win|You lose|A draw)", played.rpartition("quits): ")[2])
    exec(program, found := {})
    assert not found["game"].agents


def test_own_network(tmp_path):
    flags = [flag for flag in TINY if "policy_layers" not in flag]
    follow("own-network", {"200000": f"10 {shlex.join(flags)}"})
    arrays = CheckpointStore(tmp_path / "runs/mine/checkpoints").latest().arrays
    assert any(re.match("online.*layer_norm/scale", name) for name in arrays)


@pytest.mark.full_on_310
@pytest.mark.trains_long
def test_new_agent_learns_the_task_that_the_guide_shows():
    listed, _, evaluated = follow("new-agent", {})
    assert "hysteresis = 0.7" in listed
    learned, at_random = map(float, re.findall(r"caught: (\S+) at", evaluated))
    assert learned > 0.8 and at_random < 0.05


@pytest.mark.full_on_310
def test_from_acme_or_mava(tmp_path):
    (code,) = blocks("guides/from-acme-or-mava.md", "python")
    missing = missing_modules("from-acme-or-mava")
    assert "mujoco" in missing
    hiding = f"import sys; sys.modules.update({dict.fromkeys(missing)})\n"
    shorter = {"100_000": "10, settings=covey.RunSettings(final_episodes=2)"}
    (tmp_path / "script.py").write_text(hiding + changed(code, shorter))
    status, out, err = spawn(program=["script.py"])
    assert status == 0, err
    assert re.match(r"\[Evaluation\].*Mean Return = ", out)


@pytest.mark.full_on_310
def test_without_covey(tmp_path):
    python = own_python("onnx")
    smaller = "--steps 96 --set num_copies=1 --set final_episodes=1 --set evaluation_episodes=1"
    changes = {"--steps 100000": smaller}
    changes |= {"team.onnx": "team.onnx --episodes 1", "home.onnx": "home.onnx --episodes 1"}
    _, printed, _ = follow("without-covey", changes)
    assert printed.startswith(blocks("guides/without-covey.md", "text")[0])
    code = "".join(x for x in blocks("guides/without-covey.md", "python") if "onnxruntime" in x)
    out = subprocess.check_output([python, "-E", "-c", code], text=True)
    bill, charge = map(float, re.findall(r"(\S+) (?:euros|kW)", out))

    policy, feeder = (
        covey.load_policy("runs/feeder"),
        runpy.run_path("examples/feeder.py")["Feeder"](),
    )
    actions, expected = policy(feeder.reset(seed=0)[0]), 0
    assert charge == pytest.approx(actions["home_0"][0], abs=1e-3)
    while feeder.agents:
        observations, rewards, *_ = feeder.step(actions)
        actions, expected = policy(observations), expected - sum(rewards.values()) / 4
    assert bill == pytest.approx(expected, abs=1e-3)


@pytest.mark.full
def test_rule_to_deployment(tmp_path):
    python = own_python("onnx")
    changes = {
        "--out runs/search": "--trials 2 --finalists 1 --seeds 2 --out runs/search",
        "--steps 300000": "--steps 2000",
        "--seeds 5": "--seeds 2",
    }
    checked, tuned, swept, _, reported, evaluated, _ = follow("rule-to-deployment", changes)
    assert "No problems found" in checked and re.search(r"^defaults +-\d", tuned, re.M)
    assert "Baseline feeder.py:rule on feeder.py:Feeder: mean return -1.905" in swept
    assert re.search(r"Time-of-use rule +- +- +-1.905", reported)
    assert "Time-of-use rule" in (tmp_path / "runs/study/report/report.svg").read_text()
    assert "mean return -1.905" in evaluated
    assert len((tmp_path / "steps.csv").read_text().splitlines()) == 1 + 2 * 100 * 48 * 4

    (code,) = blocks("guides/rule-to-deployment.md", "python")
    out = subprocess.check_output([python, "-E", "-c", code], text=True)
    example = runpy.run_path("examples/feeder.py")
    policy = covey.load_policy("runs/study/tuned/feeder.py-Feeder/mappo/seed-0")
    feeder, bill = example["Feeder"](), 0
    observations, _ = feeder.reset(seed=0)
    while feeder.agents:
        actions = {home: example["rule"](x) for home, x in observations.items()}
        actions["home_0"] = policy(observations)["home_0"]
        observations, rewards, *_ = feeder.step(actions)
        bill -= rewards["home_0"]
    assert float(re.findall(r"(\S+) euros", out)[0]) == pytest.approx(bill, abs=1e-3)


def test_the_search_file_in_the_docs(tmp_path):
    values = config_file.parse(blocks("tuning.md", "toml")[0])
    request = Request.of(values, tmp_path / "out")
    logarithmic = [x.is_log for x in request.space.values() if not isinstance(x, list)]
    assert (request.effort.trials, logarithmic) == (50, [True, False, False])


def test_the_sweep_file_in_the_docs(tmp_path):
    (tmp_path / "a.toml").write_text(blocks("experiments.md", "toml")[0])
    runs = planned("a.toml")
    assert len(runs) == 2 * (2 + 1) * 2 * 5
    assert runs["spread-6/mappo,max_cycles=50/seed-4"]["steps"] == 2_000_000
