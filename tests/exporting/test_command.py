"""`covey export`: what it prints, what it refuses, and where it checks."""

import json
import shutil
import sys

import numpy as np
import pytest

import covey
from tests.cli.commands import CHECKOUT, call, refusal, spawn
from tests.environments import awkward
from tests.environments.own_pythons import ELSEWHERE, own_python
from tests.evaluation.untrained import write_snapshot
from tests.exporting.files import SUFFIXES, recurrent, run_file, snapshot_with
from tests.runs.faults import full_disk

STORED = CHECKOUT / "tests/stored"
RUN = STORED / "run"


class Loners(awkward.Plain):
    possible_agents = ("ann", "bob", "cat", "dan")


def test_it_prints_its_ports_and_the_file_describes_itself(tmp_path):
    import onnx

    path = tmp_path / "new folder/spread.onnx"
    status, out, err = call("export", RUN, path, "--episodes=2")
    assert status == 0, err
    assert out.splitlines()[:5] == [
        f"Wrote {path}, which takes the likeliest actions.",
        "Group agent: agent_0, agent_1, agent_2",
        "  input   agent_observation  float32  [batch, 3, 18]",
        "  input   agent_present      bool     [batch, 3]",
        "  output  agent_action       float32  [batch, 3, 5]",
    ]
    assert "Checked on 2 episodes: 150 actions are the snapshot's." in out
    onnx.checker.check_model(model := onnx.load(path), full_check=True)
    about = json.loads({x.key: x.value for x in model.metadata_props}["covey"])
    assert about["groups"] == {"agent": ["agent_0", "agent_1", "agent_2"]}
    assert about["outputs"] == [
        {
            "name": "agent_action",
            "field": "action",
            "group": "agent",
            "path": [],
            "shape": ["batch", 3, 5],
            "dtype": "float32",
        }
    ]
    seen = np.random.default_rng(0).normal(size=(100, 3, 18)).astype("f4")
    found = run_file(path, agent_observation=seen, agent_present=np.ones((100, 3), bool))
    expected = covey.load_policy(RUN)({f"agent_{i}": x for i, x in enumerate(seen[-1])})
    np.testing.assert_allclose(found["agent_action"][-1], [*expected.values()], atol=1e-5)


@pytest.mark.full
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_in_a_process_of_its_own_it_prints_nothing_of_the_converters(suffix, tmp_path):
    status, out, err = spawn("export", RUN, tmp_path / f"a{suffix}", "--json")
    assert status == 0 and json.loads(out)["check"]["episodes"] == 6
    assert [x for x in err.splitlines() if not x.startswith("covey: running")] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([RUN, "a.pt"], "a.pt should end in .onnx or .tflite."),
        ([RUN, "folder.tflite"], "cannot write to folder.tflite: it is a folder."),
        ([RUN, "file/a.tflite"], "cannot write to file/a.tflite: Not a directory."),
        ([RUN, 300 * "a" + ".tflite"], "File name too long."),
        (["nowhere", "a.tflite"], "nowhere does not exist."),
        ([RUN, "a.tflite", "--agent=agent0"], "unknown agent 'agent0'. Did you mean 'agent_0'?"),
        ([STORED / "version-1/frozen", "a.tflite", "--agent=blue_0"], "not in the snapshot: blue."),
        ([RUN, "a.tflite", "--player=agent=random"], "group 'agent' is in the file"),
        ([RUN, "a.tflite", "--episodes=0"], "episodes = 0"),
        ([RUN, "a.tflite", "--env=matching"], "the snapshot does not fit the environment"),
        ([RUN, "a.tflite", "--sample"], "written before Covey could sample"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder.tflite").mkdir()
    (tmp_path / "file").touch()
    assert message in refusal("export", *arguments)
    assert {x.name for x in tmp_path.iterdir()} == {"folder.tflite", "file"}


@pytest.mark.parametrize("module", ["onnx", "onnxruntime", "tf2onnx"])
def test_a_missing_extra_is_named(module, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    status, _, err = call("export", RUN, tmp_path / "a.onnx")
    assert status == 2 and f"needs {module}," in err and "pip install '.[onnx]'" in err


@pytest.mark.full_on_310
def test_it_refuses_before_tensorflow_loads(tmp_path):
    code = f"""
import sys
from covey.cli.main import main
for more in (["a.pt"], ["/proc/a.onnx"], ["a.onnx", "--agent=x"], ["a.onnx", "--env=matching"]):
    assert main(["export", {str(RUN)!r}, *more]) == 2
assert "tensorflow" not in sys.modules
"""
    status, _, err = spawn(program=("-c", code), cwd=tmp_path)
    assert status == 0, err


@pytest.mark.full
def test_a_full_disk_keeps_the_earlier_file(tmp_path):
    (path := tmp_path / "a.onnx").write_text("earlier")
    with full_disk(1000):
        assert f"cannot write to {path}" in refusal("export", RUN, path)
    assert [x.read_text() for x in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.full
def test_it_is_checked_where_the_user_says(tmp_path):
    snapshot = shutil.copytree(RUN / "snapshots/latest", tmp_path / "[copy]")
    flags = "--env=pettingzoo:mpe2/simple_spread", "--env-arg=max_cycles=7", "--episodes=3"
    status, out, err = call("export", snapshot, tmp_path / "a.TFLITE", *flags, "--json")
    assert status == 0, err
    assert json.loads(out)["check"]["actions"] == 3 * 7 * 3


@pytest.mark.full
def test_it_is_checked_under_the_environments_own_python(tmp_path):
    python = own_python("oldest")
    snapshot_with(tmp_path / "snapshot", f"{ELSEWHERE}/numpy_only.py:Skirmish", recurrent, python)
    flags = f"--env-python={python}", "--episodes=2"
    status, out, err = call("export", tmp_path / "snapshot", tmp_path / "a.onnx", *flags)
    assert status == 0 and "Checked on 2 episodes" in out, err


@pytest.mark.full
def test_a_frozen_group_plays_in_the_check_and_is_not_in_the_file(tmp_path):
    run = STORED / "version-1/frozen"
    about = covey.export(run, tmp_path / "a.onnx", players={"blue": "random"})
    assert [*about["groups"]] == ["red"]


@pytest.mark.full
def test_four_loners_share_the_axis_that_they_have_in_the_snapshot(tmp_path):
    write_snapshot(tmp_path / "snapshot", Loners)
    team = covey.export(tmp_path / "snapshot", tmp_path / "team.onnx")
    assert team["groups"] == {"agent": [*Loners.possible_agents]}
    alone = covey.export(tmp_path / "snapshot", tmp_path / "cat.onnx", agent="cat")
    assert alone["check"]["actions"] == 6 * awkward.LENGTH
