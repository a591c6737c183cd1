"""Environments under another interpreter, which has none of Covey's dependencies but NumPy."""

import contextlib
import json
import re
import subprocess
import sys

import numpy as np
import psutil
import pytest
import tomlkit
import tree
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import covey
from covey.cli.values import parse_pairs
from covey.environments.adapters import wire, workers
from covey.environments.adapters.factories import numeric_arguments
from covey.environments.registry import EnvironmentSource
from covey.environments.signals import INFO
from covey.errors import NodeError, UsageError
from tests.cli.commands import CHECKOUT, TINY, call, metric_rows, refusal, saved_steps
from tests.environments.own_pythons import ELSEWHERE, own_python
from tests.environments.playing import over_time, play
from tests.launchers import machines
from tests.second_host import two_hosts

SKIRMISH = f"{ELSEWHERE}/numpy_only.py:Skirmish"


def made(name, python, copies=1, processes=0, **arguments):
    source = EnvironmentSource(name, arguments, python=python and own_python(python))
    return contextlib.closing(source.make(copies, seed=3, with_state=True, workers=processes))


def assert_same(first, second):
    for one, other in zip(*map(tree.flatten_with_path, (first, second)), strict=True):
        assert one[0] == other[0]
        np.testing.assert_array_equal(one[1], other[1], strict=True)


PLAIN = st.recursive(
    st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.binary())
    | arrays.arrays(
        st.sampled_from(["?", "u1", "i8", "f4", ">f8"]), arrays.array_shapes(min_dims=0, min_side=0)
    ),
    lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(st.integers() | st.text(), x),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(PLAIN)
def test_plain_data_crosses_the_wire_unchanged(value):
    assert repr(wire.decoded(wire.encoded(value))) == repr(value)


@pytest.mark.parametrize(("python", "minor"), [("oldest", 9), ("newest", 13)])
def test_it_runs_there_and_the_number_of_workers_changes_nothing(python, minor):
    before, played = set(psutil.Process().children()), []
    for processes in (0, 2):
        with made(SKIRMISH, python, copies=3, processes=processes, table=(1, 2)) as environment:
            played.append(play(environment, 7))
    assert_same(*played)
    numbers = played[0][1][0].extras[INFO]
    assert (numbers["minor"]["agent"][0, 0], numbers["table"]["agent"][0, 0]) == (minor, 3)
    assert set(psutil.Process().children()) <= before


def test_every_module_that_a_worker_may_need_loads_on_the_oldest_python(tmp_path):
    adapters = {x.stem for x in CHECKOUT.glob("covey/environments/adapters/*.py")}
    names = adapters - {"__init__", "pool", "turn_guard"}  # The last needs PettingZoo.
    (tmp_path / "every.py").write_text(
        "".join(f"import covey.environments.adapters.{name}\n" for name in names)
        + "def make(size=1): pass"
    )
    maker = EnvironmentSource(f"{tmp_path}/every.py:make", python=own_python("oldest")).game_maker()
    assert workers.call(numeric_arguments, maker) == {"size"}


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 has another mpe2")
def test_a_librarys_task_plays_as_it_does_beside_covey():
    played = []
    for python in ("", "newest"):
        with made("pettingzoo:mpe2/simple_tag", python, copies=2) as environment:
            played.append(play(environment, 30))
    tree.map_structure(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), *played)


def test_copies_that_disturb_each_other_get_a_process_each_there_too():
    with made(f"{ELSEWHERE}/numpy_only.py:OneWorld", "oldest", copies=2) as environment:
        assert environment.independence.seeding.alone
        view = environment.reset()
        for _ in range(8):
            step = environment.step({"agent": np.int32(view.observation["agent"])})
            assert step.reward["agent"].tolist() == [[2, 2]] * 2
            view = step.view


def test_a_failure_there_shows_its_traceback():
    raised = pytest.raises(NodeError, match=r"(?s)numpy_only.py.*KeyError: .the simulator's own")
    with raised, made(SKIRMISH, "oldest", fails="raises") as environment:
        play(environment, 1)
    crashed = pytest.raises(NodeError, match=r"(?s)Segmentation fault.*numpy_only.py.*in step")
    with crashed, made(SKIRMISH, "newest", fails="crashes") as environment:
        play(environment, 1)


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        (SKIRMISH, "--env-arg=lenght=3", "unknown environment argument 'lenght'. Did you mean"),
        (f"{SKIRMISH}es", "--seed=0", "Did you mean 'Skirmish'"),
        (f"{ELSEWHERE}/with_rllib.py:Relay", "--seed=0", "python cannot import .*No module named"),
        ("pettingzoo:mpe2/simple_tag", "--seed=0", "oldest/bin/python -m pip install mpe2"),
        ("spread", "--seed=0", "built-in task spread cannot run under another Python"),
        (SKIRMISH, "--env-python=no/such/python", "there is no such program"),
    ],
)
def test_bad_input_is_refused_as_it_is_beside_covey(name, more, message):
    assert re.search(message, refusal("check", name, f"--env-python={own_python('oldest')}", more))


def test_a_python_without_numpy_is_refused_with_the_cause(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    with pytest.raises(UsageError, match=r"(?s)No module named 'numpy'.*3.9 or later, with NumPy"):
        EnvironmentSource(SKIRMISH, python=tmp_path).make(1, seed=0)


def test_the_factorys_signature_there_decides_what_a_flag_means():
    typed = parse_pairs("--env-arg", ["length=1,500", "table=1,500"])
    source = EnvironmentSource(SKIRMISH, typed, python=own_python("oldest"))
    assert source.arguments == {"length": 1500, "table": (1, 500)}


def test_only_plain_arguments_can_be_sent_there():
    with pytest.raises(UsageError, match="argument table: a object cannot pass"):
        made(SKIRMISH, "oldest", table=object())


def test_rllibs_agents_wait_while_they_are_missing_from_a_step():
    with workers.reusing_workers():
        with made(f"{ELSEWHERE}/with_rllib.py:Relay", "rllib", length=5) as environment:
            steps = play(environment, 5)[1]
        with made(f"{ELSEWHERE}/with_rllib.py:OldStyle", "rllib") as environment:
            assert environment.spec.groups["agent"].agents == ("0", "1")
            environment.reset()
            step = environment.step({"agent": np.int32([[[0], [1]]])})
            assert (step.reward["agent"].tolist(), step.over[0]) == ([[0, 1]], True)
        with made(f"{ELSEWHERE}/with_rllib.py:Shifts", "rllib", wage=2) as environment:
            shifts = play(environment, 2)[1]
            assert [(x.reward["day"].item(), x.over.item()) for x in shifts] == [(6, 0), (2, 1)]

    def of(agent, read):
        return np.ravel(over_time(steps, lambda step: read(step)[agent])).tolist()

    assert of("slow", lambda step: step.reached.observation) == [0, 2, 2, 4, 4]
    assert of("slow", lambda step: step.reward) == [1, 5, 1, 5, 1]
    assert of("slow", lambda step: step.discount) == [1] * 5
    assert of("slow", lambda step: step.last) == [False] * 4 + [True]
    assert of("late", lambda step: step.view.present) == [False, True, True, False, False]
    assert of("late", lambda step: step.discount) == [0, 0, 1, 0, 0]
    assert steps[-1].over[0] and np.ravel(tree.flatten(steps[-1].extras[INFO]["time"])) == [5]


@pytest.mark.full_on_310
def test_a_run_keeps_its_python_for_resume_and_evaluate(tmp_path, monkeypatch):
    run, python = tmp_path / "run", own_python("oldest")
    monkeypatch.chdir(CHECKOUT)
    flags = f"--env={SKIRMISH}", "--env-python=.venv-env-oldest", "--env-arg=length=4"
    status, _, err = call("train", "ddpg", *flags, "--steps=100", f"--out={run}", *TINY)
    assert status == 0, err
    monkeypatch.chdir(tmp_path)
    status, _, err = call("resume", run, "--steps=150")
    assert (status, saved_steps(run)) == (0, 150), err
    assert f"as the environment, under {python}. Its files are as the run used them." in err
    scores = covey.evaluate(run, episodes=2, video=tmp_path / "play.gif")
    assert (scores["episode_length"], scores["info"]["minor"]) == (4, 9)
    _, out, _ = call(
        "evaluate", run, f"--env-python={own_python('newest')}", "--json", "--episodes=2"
    )
    assert json.loads(out)["info"]["minor"] == 13

    config = tomlkit.parse((run / "config.toml").read_text())
    assert config["env_python"] == python
    (run / "config.toml").write_text(tomlkit.dumps(config | {"env_python": "/bin/true"}))
    assert "/bin/true as the environment's Python, which it does not" in refusal("resume", run)


@pytest.mark.full
@pytest.mark.parametrize("launcher", [machines.LAUNCHPAD, machines.RAY])
def test_executors_and_the_evaluator_use_it_under_every_launcher(launcher, tmp_path):
    flags = f"--env={SKIRMISH}", f"--env-python={own_python('oldest')}", f"--launcher={launcher}"
    with two_hosts() as hosts, machines.on(hosts) as (machine, _):
        command = machine.start(
            "-m", "covey", "train", "ddpg", *flags, "--steps=300", f"--out={tmp_path}", *TINY
        )
        assert command.wait(300) == 0, command.stderr
        machine.assert_no_process_is_left()
    for name in ("executors", "evaluation"):
        assert {float(x["info/minor"]) for x in metric_rows(tmp_path, name) if x["length"]} == {9}


@pytest.mark.full
def test_a_sweep_passes_it_to_each_run(tmp_path):
    flags = "--envs", SKIRMISH, f"--env-python={own_python('newest')}", f"--out={tmp_path}"
    status, _, err = call("sweep", "--agents", "ddpg", *flags, "--seeds=1", "--steps=100", *TINY)
    assert status == 0, err
    (run,) = tmp_path.glob("*/ddpg/seed-0")
    assert float(metric_rows(run, "evaluation")[-1]["info/minor"]) == 13
