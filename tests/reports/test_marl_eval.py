import json
import os
import subprocess
from pathlib import Path

import pytest

from covey.reports.marl_eval import export
from tests.cli.commands import CHECKOUT, call
from tests.reports.runs import compared, delete_column, write_run, write_table

# Its pins clash with Covey's, so `make conformance` gives it an environment of its own.
PYTHON = Path(os.environ.get("MARL_EVAL_PYTHON", CHECKOUT / ".venv-marl-eval/bin/python"))


def exported(folder, measure="mean_return"):
    warnings = []
    return export(compared(folder, measure), warnings.append), " ".join(warnings)


def test_a_run_gives_its_start_its_episodes_and_the_final_scores_of_its_best(tmp_path):
    write_run(tmp_path, [0, 4], seed=3, ends={200: [1, 2, 3]})
    write_table(tmp_path, "executors", [{"steps": 1}, {"steps": 2, "mean_return": -7}])
    data, warnings = exported(tmp_path)
    assert [*data["covey"]["spread"]["ppo"]["seed_3"].items()] == [
        ("start", {"return": [-7]}),
        ("step_1", {"step_count": 100, "return": [-1, 1]}),
        ("step_2", {"step_count": 200, "return": [3, 5]}),
        ("absolute_metrics", {"return": [11, 12, 13]}),
    ]
    assert not warnings


def test_a_missing_column_gives_way_to_the_evaluations_mean(tmp_path):
    write_run(tmp_path, [3, 4], won=[None, 0.5])
    for column in ("mean_return", "info/won"):
        delete_column(tmp_path, "evaluation_episodes", column)
    data, warnings = exported(tmp_path, "won")
    run = data["covey"]["spread"]["ppo"]["seed_0"]
    assert run["step_1"] == {"step_count": 100, "return": [3], "info_won": [0, 0]}
    assert run["step_2"] == {"step_count": 200, "return": [4], "info_won": [0.5]}
    assert run["absolute_metrics"] == {"return": [4], "info_won": [0.5]}
    assert "only its evaluation at 200 steps. `covey resume`" in warnings


def test_points_are_evenly_spaced(tmp_path):
    write_run(tmp_path / "a", [1, 2, 3, 4, 5], period=100)
    write_run(tmp_path / "b", [1, 2, 3, 4], period=150, seed=1)
    data, warnings = exported(tmp_path)
    run = data["covey"]["spread"]["ppo"]["seed_0"]
    assert [(x["step_count"], x["return"]) for name, x in run.items() if "step_" in name] == [
        (150, [1.5]),
        (300, [2, 4]),
        (450, [4.5]),
    ]
    assert "interpolated" in warnings


def test_names_have_no_comma_and_differ_in_more_than_case(tmp_path):
    for index, name in enumerate(["a,b", "a;b", "Ours", "ours", "extra"]):
        write_run(tmp_path / str(index), [index], method_name=name)
    methods = exported(tmp_path)[0]["covey"]["spread"]
    assert {name: x["seed_0"]["step_1"]["return"][0] + 1 for name, x in methods.items()} == {
        "a;b": 0,
        "a;b (2)": 1,
        "ours": 2,
        "ours (2)": 3,
        "extra (2)": 4,
    }


@pytest.mark.full
@pytest.mark.skipif(not PYTHON.exists(), reason="`make install-marl-eval` has not been run")
def test_marl_eval_plots_each_evaluation_at_its_step(tmp_path):
    for env in ("spread", "recall"):
        for seed in (0, 1):
            for width, won in ((8, None), (16, [0.25, 0.5, 1])):
                path = tmp_path / f"{env} {seed} {width}"
                end = {"mean_return": [1, 2]} | ({"info/won": [1, 0]} if won else {})
                settings = {"env": env, "seed": seed, "policy_layers": [width, width]}
                write_run(path, [width, 20, 30], won=won, ends={300: end}, **settings)
                write_table(path, "executors", [{"steps": 5, "mean_return": -1}])
    assert call("report", tmp_path, "--metric=won").status == 0
    command = (
        PYTHON,
        Path(__file__).with_name("in_marl_eval.py"),
        tmp_path / "report/marl-eval.json",
    )
    done = subprocess.run(
        command, capture_output=True, text=True, env={"MPLBACKEND": "agg"}, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    assert all(found["valid"].values())
    assert found["single"]["PPO POLICY_LAYERS=[8;8]"] == [[0, -1], [100, 8], [200, 20], [300, 30]]
    assert found["pooled"]["PPO POLICY_LAYERS=[16;16]"] == [
        [0, 0],
        [100, 0.25],
        [200, 0.5],
        [300, 1],
    ]
    assert found["absolute"] == {
        "ppo policy_layers=[16;16]": [[0.5, 0.5]] * 2,
        "ppo policy_layers=[8;8]": [[0, 0]] * 2,
    }
