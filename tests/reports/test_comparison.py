"""Which runs count, at which step, and with which episodes."""

import shutil

import numpy as np
import pytest

from covey.reports import marl_eval
from covey.reports.comparison import ALL_TASKS
from tests.cli.commands import refusal
from tests.reports.runs import compared, delete_column, noted, rows, scores, write_run


def test_runs_of_unequal_length_are_compared_where_all_got_and_flagged(tmp_path):
    write_run(tmp_path / "a", [1, 2, 3], seed=0, steps=300)
    write_run(tmp_path / "b", [10, 20, 60], period=200, seed=1, steps=600)
    comparison = compared(tmp_path)
    (task,) = comparison.tasks
    assert (task.steps, scores(task), task.entries[0].final) == (300, {"ppo": [3, 15]}, 31.5)
    assert noted(comparison, "unequal length, from 300 to 600 steps")
    at, (iqm, low, _), runs = task.entries[0].curves["steps"]
    assert [x.tolist() for x in (at, iqm, runs)] == [
        [200, 300, 400, 600],
        [6, 9, 20, 60],
        [2, 2, 1, 1],
    ]
    assert np.isnan(low).tolist() == [False, False, True, True]

    later = compared(tmp_path, steps=600)
    assert scores(later.tasks[0]) == {"ppo": [60]} and noted(later, f"Left out {tmp_path / 'a'}")


@pytest.mark.parametrize("budget", [300, 10_000], ids=["finished", "running"])
def test_a_crashed_run_does_not_set_the_step(budget, tmp_path):
    for seed, returns in enumerate([[1, 2, 3], [1, 2], [3, 4, 5]]):
        write_run(tmp_path / str(seed), returns, seed=seed, steps=budget)
    comparison = compared(tmp_path)
    assert (comparison.tasks[0].steps, scores(comparison.tasks[0])) == (300, {"ppo": [3, 5]})
    assert noted(comparison, f"Left out {tmp_path / '1'}: it is unfinished, at 200 of its")


def test_a_run_that_stopped_early_holds_nobody_back_and_its_final_score_stands(tmp_path):
    early = {"steps": 400, "stopped": "it reached its target"}
    write_run(tmp_path / "a", [1, 9], seed=0, ends={200: [7]}, **early)
    write_run(tmp_path / "b", [1, 2, 3, 4], seed=1, steps=400, ends={400: [5]})
    write_run(tmp_path / "c", [8], agent="vpg", ends={100: [6]}, **early)
    comparison = compared(tmp_path)
    (task,) = comparison.tasks
    assert (task.steps, scores(task)) == (400, {"ppo": [7, 5], "vpg": [6]})
    curves = {x.method: x.curves["steps"] for x in task.entries}
    assert curves["ppo"].estimate.iqm.tolist() == [1, 5.5, 5, 5.5] and {*curves["ppo"].runs} == {2}
    assert (curves["vpg"].at[-1], curves["vpg"].estimate.iqm[-1]) == (400, 6)
    assert noted(comparison, "1 of the 2 runs of ppo stopped early, at 200 steps (it reached its")
    assert not any(noted(comparison, x) for x in ("Left out", "unequal", "unfinished", "mixed"))
    exported = marl_eval.export(comparison, print)["covey"]["spread"]["vpg"]["seed_0"]
    assert (exported["step_4"]["return"], exported["absolute_metrics"]) == ([6], {"return": [16]})
    assert rows(tmp_path, steps=100) == {"spread": {"vpg": [6], "ppo": [1, 1]}}

    shutil.rmtree(tmp_path / "b")
    assert compared(tmp_path).tasks[0].steps == 200


def test_a_run_that_went_on_after_an_early_stop_is_under_way(tmp_path):
    write_run(tmp_path / "a", [1, 2, 3], steps=400, ends={200: [7]}, stopped="a plateau")
    write_run(tmp_path / "b", [1, 2, 3, 4], seed=1, steps=400)
    assert noted(compared(tmp_path), "Left out", "it is unfinished, at 300")


def test_scores_are_the_final_ones_at_the_step_compared(tmp_path):
    for seed in (0, 1):
        ends = {200: [seed, seed + 2], 400: [seed + 3, seed + 4, seed + 5]}
        write_run(tmp_path / str(seed), [50, 60, 70, 80], seed=seed, steps=400, ends=ends)
    for steps, values, count in [(None, [4, 5], 3), (200, [1, 2], 2)]:
        (entry,) = compared(tmp_path, steps=steps).tasks[0].entries
        assert (entry.scores.tolist(), entry.best.iqm) == (values, np.mean(values) + 10)
        assert {(x.episodes, x.is_final) for x in entry.results} == {(count, True)}
        assert entry.final == 4.5
    midway = compared(tmp_path, steps=300)
    assert scores(midway.tasks[0]) == {"ppo": [70, 70]}
    assert np.isnan(midway.tasks[0].entries[0].best.iqm)
    assert noted(midway, "no run has final scores at 300 steps", "of 2 episodes")


def test_a_run_that_passed_its_budget_by_a_round_of_copies_has_its_final_scores(tmp_path):
    write_run(tmp_path / "a", [1], steps=100, ends={100: [5]}, num_copies=1)
    write_run(tmp_path / "b", [1], period=108, steps=100, ends={108: [7]}, num_copies=12)
    assert rows(tmp_path) == {"spread": {"ppo num_copies=12": [7], "ppo num_copies=1": [5]}}


def test_mixed_kinds_of_score_and_cut_episodes_are_named(tmp_path):
    episodes = {"mean_return": [4, 4, 4, 8], "unfinished": [0, 0, 0, 1]}
    write_run(tmp_path / "new", [1], seed=0, steps=100, ends={100: episodes})
    write_run(tmp_path / "old", [2], seed=1, steps=100)
    comparison = compared(tmp_path)
    assert scores(comparison.tasks[0]) == {"ppo": [5, 2]}
    assert noted(comparison, "two kinds of score are mixed", "of 2 episodes", tmp_path / "old")
    assert noted(comparison, "covey resume", tmp_path / "old")
    assert noted(comparison, "12.5% of the episodes", "cut off unfinished")


def test_tasks_are_scaled_alike_before_they_are_pooled(tmp_path):
    for seed in (0, 1):
        write_run(tmp_path / f"a{seed}", [0, 1 + seed], seed=seed)
        write_run(tmp_path / f"b{seed}", [1000, 1500 + 1500 * seed], seed=seed, env="recall")
    overall = compared(tmp_path).overall
    assert (overall.name, scores(overall)) == (ALL_TASKS, {"ppo": [0.25, 1, 0.5, 1]})
    assert overall.entries[0].estimate.iqm == 0.75


def test_a_key_of_info_is_0_where_it_did_not_come_up(tmp_path):
    write_run(tmp_path / "late", [1, 2], won=[None, 1], seed=0)
    write_run(tmp_path / "never", [1, 2], seed=1)
    write_run(tmp_path / "not at the end", [1, 2], won=[1, 1], seed=2, ends={200: [1, 1]})
    write_run(tmp_path / "harder", [1, 2], env_args={"N": 9})
    write_run(tmp_path / "another game", [1, 2], env="recall")
    write_run(tmp_path / "deleted", [1, 2], won=[1, 1], seed=3)
    delete_column(tmp_path / "deleted", "evaluation", "info/won")
    comparison = compared(tmp_path, "won")
    assert comparison.measure == "info/won"
    assert [scores(task) for task in comparison.tasks] == [{"ppo": [1, 0, 0]}, {"ppo": [0]}]
    assert comparison.tasks[0].entries[0].curves["steps"].estimate.iqm[0] == pytest.approx(1 / 3)
    assert noted(comparison, "Left out", "another game", "no evaluation with info/won")
    assert noted(comparison, "Left out", "deleted", "has lost info/won")
    assert "Did you mean 'info/won'" in refusal("report", tmp_path, "--metric=info/win")


def test_a_copy_of_a_run_counts_once(tmp_path):
    write_run(tmp_path / "a", [1, 2])
    write_run(tmp_path / "b", [1, 2], seed=1)
    shutil.copytree(tmp_path / "a", tmp_path / "backup")
    comparison = compared(tmp_path)
    assert scores(comparison.tasks[0]) == {"ppo": [2, 2]} and noted(comparison, "backup", "repeats")


@pytest.mark.parametrize(
    ("name", "text", "counts"),
    [
        ("run.json", None, False),
        ("run.json", "{", False),
        ("config.toml", None, False),
        ("metrics/evaluation.csv", None, False),
        ("metrics/evaluation.csv", "steps,seconds,mean_return\n1,1,1\n2,2,x\n3,3,3\n", False),
        ("final_scores.json", "[{", True),
        ("checkpoints/checkpoint.json", "{", True),
        ("snapshots/latest/saved_model.pb", None, True),
    ],
)
def test_a_damaged_run_is_named(name, text, counts, stored_run, tmp_path):
    write_run(tmp_path / "whole", [1], env="recall")
    if text is None:
        (stored_run / name).unlink()
    else:
        (stored_run / name).write_text(text)
    comparison = compared(tmp_path)
    assert noted(comparison, f"{stored_run}: ")
    assert ("mad4pg" in comparison.methods) == counts != noted(comparison, "Left out")


def test_a_live_runs_torn_row_and_another_tools_run_json_hide_nothing(tmp_path):
    write_run(tmp_path / "a", [1, 2])
    with (tmp_path / "a/metrics/evaluation.csv").open("a") as file:
        file.write("300,9")
    (tmp_path / "run.json").write_text("{}")
    assert rows(tmp_path) == {"spread": {"ppo": [2]}}


def test_a_sweeps_run_that_never_started_is_named(tmp_path):
    write_run(tmp_path / "seed-0", [1])
    (tmp_path / "seed-1").mkdir()
    (tmp_path / "seed-1/sweep.toml").touch()
    assert noted(compared(tmp_path), "Left out", "seed-1", "never started")
