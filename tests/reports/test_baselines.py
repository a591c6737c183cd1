"""Baselines in a report: those that runs hold, and those that it plays."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from covey.reports.differences import differences
from covey.runs import baseline_scores, credential_file, final_scores
from covey.runs.directory import RunDirectory
from tests.cli.commands import call, files_in, refusal
from tests.competition import games as rivals
from tests.competition.runs import NIM, SMALL_PPO, trained
from tests.evaluation import games
from tests.evaluation.games import HERE
from tests.reports.runs import add_baseline, compared, noted, read_csv, write_run

LUCK = np.array([0.0, 50, -20, 10])


def lottery_run(path, *flags, env=f"{HERE}:Lottery"):
    """So few steps earn no update."""
    settings = {"min_replay_size": 100_000, "opponents": "none", "evaluation_period": 40}
    return trained("ddpg", env, 40, path, *flags, **settings)


def scores_of(folder, *flags):
    status, out, err = call("report", folder, "--panels=scores", "--no-marl-eval", *flags)
    assert status == 0, err
    return {x["method"]: float(x["iqm"]) for x in read_csv(folder / "report/scores.csv")}, out


def three_runs(folder, **config):
    for seed in range(3):
        write_run(folder / str(seed), [0, 1], seed=seed, ends={200: [*(LUCK + seed)]}, **config)
    return folder / "0"


def test_a_stored_baseline_is_a_row_a_line_and_a_difference(tmp_path):
    (tmp_path / "rules.py").write_text(f"open({str(tmp_path / 'called')!r}, 'w')")
    add_baseline(three_runs(tmp_path), f"{tmp_path}/rules.py:rule", LUCK + 0.5)
    status, out, _ = call("report", tmp_path)
    rows = [(x["method"], x["iqm"], x["kind"]) for x in read_csv(tmp_path / "report/scores.csv")]
    assert rows == [("ppo", "11.0", "method"), ("rules.py:rule", "10.5", "baseline")]
    (row,) = read_csv(tmp_path / "report/differences.csv")
    assert (row["method"], row["against"], float(row["difference"])) == (
        "ppo",
        "rules.py:rule",
        0.5,
    )
    # The luck cancels, which leaves Student's interval for the leads -0.5, 0.5 and 1.5.
    assert [float(row["low"]), float(row["high"])] == pytest.approx([-1.98, 2.98], abs=0.1)
    assert float(row["p_better"]) == pytest.approx(2 / 3) and out.count("rules.py:rule") == 2
    picture = (tmp_path / "report/report.svg").read_text()
    assert picture.count("stroke-dashoffset: 0; stroke: #000000") == 4  # Three panels, one legend.
    assert status == 0 and not (tmp_path / "called").exists()


@pytest.mark.parametrize("holder", ["a", "b"])
def test_a_run_that_is_left_out_as_a_repeat_still_gives_its_baselines(holder, tmp_path):
    firsts = {name: three_runs(tmp_path / name) for name in "ab"}
    add_baseline(firsts[holder], "random", LUCK)
    (task,) = compared(tmp_path).tasks
    assert [(x.method, x.values) for x in task.baselines] == [("random", [10.0])]
    assert len(task.entries[0].runs) == 3


def test_luck_that_the_runs_did_not_share_widens_the_interval(tmp_path):
    add_baseline(three_runs(tmp_path), "random", LUCK[::-1] + 0.5, same_starts=1)
    comparison = compared(tmp_path)
    gap, low, high = differences(comparison)[0].estimate
    assert gap == 0.5 and low < -50 and high > 50
    assert noted(comparison, "only 1 of the 4 episodes of random began as a run's did")


def test_the_metric_and_its_direction_hold_for_a_baseline(tmp_path):
    for seed in range(2):
        ends = {200: {"mean_return": [0, 0], "info/crashes": [3, 3 + seed]}}
        write_run(tmp_path / str(seed), [0, 1], seed=seed, ends=ends)
    add_baseline(tmp_path / "0", "random", {"mean_return": [9, 9], "info/crashes": [4, 6]})
    add_baseline(tmp_path / "0", "/a.py:careful", [0, 0])  # It never came up.
    scores, _ = scores_of(tmp_path, "--metric=crashes", "--lowest")
    assert [*scores.items()] == [("a.py:careful", 0), ("ppo", 3.25), ("random", 5)]
    rows = read_csv(tmp_path / "report/differences.csv")
    assert [(x["difference"], x["p_better"]) for x in rows] == [("3.25", "0.0"), ("-1.75", "1.0")]


def test_over_tasks_a_baseline_is_scaled_and_moves_no_method(tmp_path):
    for env in ("spread", "recall"):
        for seed in range(2):
            write_run(tmp_path / f"{env}{seed}", [0, 5 + 5 * seed], seed=seed, env=env)
    before = compared(tmp_path).overall.entries[0].estimate
    add_baseline(tmp_path / "spread0", "random", [-10])
    add_baseline(tmp_path / "recall1", "random", [5])
    add_baseline(tmp_path / "recall1", "/a.py:rule", [7])
    comparison = compared(tmp_path)
    assert comparison.overall.entries[0].estimate == before
    assert [(x.method, x.values) for x in comparison.overall.baselines] == [("random", [0.5, -1])]
    assert differences(comparison)[-1].estimate.iqm == 0.75 + 0.25
    assert noted(comparison, "other episodes than the baselines played")


def test_only_the_newest_scores_on_the_present_task_count(tmp_path):
    three_runs(tmp_path)
    add_baseline(tmp_path / "0", "/a.py:rule", LUCK, time=1)
    add_baseline(tmp_path / "1", "/a.py:rule", LUCK + 1, time=2)
    add_baseline(tmp_path / "1", "random", LUCK, task="another")
    (tmp_path / "2/baseline_scores.json").write_text("{")
    comparison = compared(tmp_path)
    assert [(x.method, x.values) for x in comparison.tasks[0].baselines] == [("a.py:rule", [11])]
    assert noted(comparison, "2/baseline_scores.json is damaged")


def test_a_report_plays_the_runs_final_episodes_and_leaves_the_runs_alone(tmp_path):
    frozen = f"--freeze=seller={HERE}:quits"
    run = lottery_run(tmp_path / "runs/a", frozen, "--env-arg=api_key=hunter2")
    before, (end,) = files_in(run), final_scores.read(RunDirectory(run))
    players = [f"--baseline={x}" for x in (run, f"{HERE}:bids", f"{HERE}:quits")]
    scores, out = scores_of(run.parent, *players)
    assert scores["a"] == pytest.approx(np.mean(end.latest.episodes["mean_return"]))
    assert scores[f"{HERE}:bids"] - scores[f"{HERE}:quits"] == pytest.approx(2)
    frozen_return = np.mean(end.latest.episodes["return/seller"])
    assert scores[f"{HERE}:quits"] == pytest.approx(frozen_return)
    assert "began as" not in out and files_in(run) == before
    assert not any(b"hunter2" in x for x in files_in(run.parent / "report").values())

    (run / credential_file.NAME).unlink()
    assert "Pass --env-arg api_key=VALUE" in refusal("report", run, players[1])
    assert scores_of(run.parent, *players, "--env-arg=api_key=hunter2")[0] == scores
    assert "With another shown" in refusal("report", run, players[1], "--env-arg=shown=false")
    assert "are for a --baseline" in refusal("report", run, "--env-python=python")


@pytest.mark.full
def test_it_says_where_play_changes_the_later_episodes(tmp_path):
    lottery_run(tmp_path / "a", "--env-arg=draws=each step")
    out = scores_of(tmp_path, f"--baseline={HERE}:quits", f"--baseline={HERE}:bids")[1]
    assert f"only 10 of the 20 episodes of {HERE}:quits began" in out and out.count("began") == 1


@pytest.mark.full
def test_an_edited_environment_is_refused_and_a_moved_one_can_be_named(tmp_path):
    (file := tmp_path / "game.py").write_text(text := Path(games.__file__).read_text())
    runs = lottery_run(tmp_path / "runs/a", env=f"{file}:Lottery").parent
    scores = scores_of(runs, "--baseline=random")[0]
    file.write_text(text.replace("uniform(0, 5)", "uniform(0, 6)"))
    assert "a baseline would play another task" in refusal("report", runs, "--baseline=random")
    (tmp_path / "moved.py").write_text(text)
    assert scores_of(runs, "--baseline=random", f"--env={tmp_path}/moved.py:Lottery")[0] == scores


@pytest.mark.full
def test_among_rivals_it_meets_the_runs_opponents(tmp_path, stored_run):
    opponents = {"evaluation_opponents": f"{rivals.__name__}:timid"}
    run = trained("ppo", NIM, 200, tmp_path / "runs/a", **SMALL_PPO, **opponents)
    players = f"--baseline={run}", f"--baseline={rivals.__name__}:wise"
    scores, out = scores_of(run.parent, *players)
    assert scores["a"] == pytest.approx(scores["ppo"]) and "began as" not in out
    against = scores_of(run.parent, *players, f"--metric=wins_against/{rivals.__name__}:timid")[0]
    assert against[f"{rivals.__name__}:wise"] == 1

    shutil.move(stored_run, run.parent)  # Of a task that neither can play.
    assert "spread: the baseline a cannot play" in scores_of(run.parent, *players)[1]
    assert not baseline_scores.read(RunDirectory(run))
