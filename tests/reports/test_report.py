import csv
import json
import re

import numpy as np
import pytest
from PIL import Image

from covey.reports.comparison import ALL_TASKS, compare
from covey.reports.gathering import gather
from covey.runs.config_file import as_text
from covey.runs.csv_table import CsvTable
from covey.runs.directory import RunDirectory
from tests.cli.commands import call, metric_rows, refusal


def write_run(path, returns, period=100, automatic=(), **config):
    """Each return is an evaluation of two episodes. 100 steps take a second."""
    run = RunDirectory(path)
    run.create(as_text({"agent": "ppo", "env": "spread"} | config), {"automatic": automatic})
    run.release()
    run.metrics_path.mkdir()
    means, episodes = (CsvTable(run.metrics_path / f"evaluation{x}.csv") for x in ("", "_episodes"))
    for number, value in enumerate(returns, start=1):
        row = {"steps": number * period, "mean_return": value, "info/won": -value}
        means.append(row | {"seconds": number * period / 100})
        for gap in (-1, 1):
            episodes.append(row | {"mean_return": value + gap})


def compared(folder, measure="mean_return", steps=None):
    return compare(gather([str(folder)], measure), steps, lowest_wins=False)


def scores(task):
    return {entry.method: entry.scores.tolist() for entry in task.entries}


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_names_hold_only_what_the_user_made_differ(tmp_path):
    for seed in (0, 1):
        for clip in (0.1, 0.2):
            chosen = {"automatic": ["rollouts"], "rollouts": seed, "threads": seed + 1}
            write_run(tmp_path / f"{seed} {clip}", [clip], seed=seed, clip=clip, **chosen)
    write_run(
        tmp_path / "a", [1], agent="/x/my.py:A", env="/y/game.py:G", env_args={"N": 2, "k": 1}
    )
    write_run(
        tmp_path / "b", [2], agent="/x/my.py:A", env="/y/game.py:G", env_args={"N": 3, "k": 1}
    )
    assert {task.name: scores(task) for task in compared(tmp_path).tasks} == {
        "game.py:G N=2": {"my.py:A": [1]},
        "game.py:G N=3": {"my.py:A": [2]},
        "spread": {"ppo clip=0.2": [0.2, 0.2], "ppo clip=0.1": [0.1, 0.1]},
    }


def test_runs_of_unequal_length_are_compared_where_all_got_and_flagged(tmp_path):
    write_run(tmp_path / "a", [1, 2, 3], seed=0)
    write_run(tmp_path / "b", [10, 20, 60], period=200, seed=1)
    comparison = compared(tmp_path)
    (task,) = comparison.tasks
    assert (task.steps, scores(task), task.entries[0].final) == (300, {"ppo": [3, 15]}, 31.5)
    assert "unequal length, from 300 to 600 steps" in comparison.notes[0]
    at, (iqm, low, _), runs = task.entries[0].curves["steps"]
    assert [x.tolist() for x in (at, iqm, runs)] == [
        [200, 300, 400, 600],
        [6, 9, 20, 60],
        [2, 2, 1, 1],
    ]
    assert np.isnan(low).tolist() == [False, False, True, True]

    later = compared(tmp_path, steps=600)
    assert scores(later.tasks[0]) == {"ppo": [60]}
    assert f"Left out {tmp_path / 'a'}" in later.notes[1]


def test_tasks_are_scaled_alike_before_they_are_pooled(tmp_path):
    for seed in (0, 1):
        write_run(tmp_path / f"a{seed}", [0, 1 + seed], seed=seed)
        write_run(tmp_path / f"b{seed}", [1000, 1500 + 1500 * seed], seed=seed, env="recall")
    overall = compared(tmp_path).overall
    assert (overall.name, scores(overall)) == (ALL_TASKS, {"ppo": [0.25, 1, 0.5, 1]})
    assert overall.entries[0].estimate.iqm == 0.75


def test_a_number_from_info_is_a_metric_and_damaged_runs_are_left_out(tmp_path):
    write_run(tmp_path / "good", [1, 2])
    write_run(tmp_path / "young", [])
    write_run(tmp_path / "damaged", [1])
    with (tmp_path / "good/metrics/evaluation.csv").open("a") as file:
        file.write("300,9")  # A live run's torn row.
    (tmp_path / "damaged/metrics/evaluation.csv").write_text("steps,mean_return\n1,x\n")
    comparison = compared(tmp_path, "won")
    assert (comparison.measure, scores(comparison.tasks[0])) == ("info/won", {"ppo": [-2]})
    assert "line 2: it is damaged" in comparison.notes[0] and "young" in comparison.notes[1]
    assert "Did you mean 'info/won'" in refusal("report", tmp_path, "--metric=info/win")


def test_the_files_hold_the_scores_and_names_stay_text(tmp_path):
    name = '=<script>$\\x{$"&'
    for seed, value in enumerate([-50, 1, 2, 6, 70]):
        write_run(tmp_path / f"a{seed}", [0, value], seed=seed, agent=name)
        write_run(tmp_path / f"b{seed}", [0, 4, 5], seed=seed)
    status, out, err = call("report", tmp_path)
    assert status == 0, err
    folder = tmp_path / "report"
    winner, other = read_csv(folder / "scores.csv")
    assert [winner[x] for x in ("method", "steps", "iqm", "final_iqm")] == [
        "ppo",
        "200",
        "4.0",
        "5.0",
    ]
    assert [other[x] for x in ("method", "runs", "iqm", "mean")] == ["'" + name, "5", "3.0", "5.8"]
    assert float(other["low"]) < 3 < float(other["high"])
    assert {row["axis"] for row in read_csv(folder / "curves.csv")} == {"steps", "seconds"}
    assert "Note: spread: the runs are of unequal length" in out

    page = (folder / "report.html").read_text()
    assert "<script" not in page and "=&lt;script&gt;" in page and "unequal length" in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"]
    assert (folder / "report.pdf").read_bytes().startswith(b"%PDF")
    colours = {x for _, x in Image.open(folder / "report.png").convert("RGB").getcolors(2**24)}
    assert {(31, 119, 180), (255, 127, 14)} <= colours

    run = json.loads((folder / "marl-eval.json").read_text())["covey"]["spread"]["ppo"]["seed_3"]
    assert [*run.items()] == [
        ("step_1", {"step_count": 100, "return": [-1, 1]}),
        ("step_2", {"step_count": 200, "return": [3, 5]}),
    ]
    assert err.count("has no absolute metrics") == 10  # These runs have no snapshots.


def test_absolute_metrics_come_from_ten_times_the_episodes_played_afresh(stored_run):
    (stored_run / "snapshots/latest").rename(stored_run / "snapshots/best")
    assert call("report", stored_run).status == 0
    exported = json.loads((stored_run / "report/marl-eval.json").read_text())
    (run,) = exported["covey"]["spread"]["mad4pg"].values()
    logged = [float(row["mean_return"]) for row in metric_rows(stored_run, "evaluation_episodes")]
    assert list(run) == ["step_1", "absolute_metrics"] and run["step_1"]["return"] == logged
    assert len(set(run["absolute_metrics"]["return"]) - set(logged)) == 10 * len(logged)


@pytest.mark.parametrize(("name", "message"), [("absent", "not a directory"), ("", "no run in")])
def test_a_folder_without_runs_is_refused(name, message, tmp_path):
    assert message in refusal("report", tmp_path / name)
