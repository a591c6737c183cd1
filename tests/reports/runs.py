"""Runs that are written, and not trained, with numbers that a test chooses."""

import csv

from covey.reports.comparison import compare
from covey.reports.gathering import gather
from covey.runs import baseline_scores, final_scores, provenance
from covey.runs.config_file import as_text
from covey.runs.directory import RunDirectory


def write_run(path, returns, period=100, won=None, ends=None, record=None, stopped=None, **config):
    """Each return is an evaluation of two episodes. 100 steps take a second.

    Args:
        won: `info/won` in each evaluation, or None where it did not come up.
        ends: by steps, the episodes of the latest snapshot. The best one's returns are 10 more.
        record: what run.json holds besides.
        stopped: why it ended early.
    """
    run = RunDirectory(path)
    run.create(as_text({"agent": "ppo", "env": "spread"} | config), record or {})
    run.release()
    means, episodes = [], []
    for index, value in enumerate(returns):
        row = {"steps": (index + 1) * period, "mean_return": value}
        row |= {} if won is None or won[index] is None else {"info/won": won[index]}
        means.append(row | {"seconds": row["steps"] / 100, "episodes": 2})
        episodes += [row | {"mean_return": value + gap} for gap in (-1, 1)]
    write_table(path, "evaluation", means)
    write_table(path, "evaluation_episodes", episodes)
    if ends:
        final_scores.write(run, [_end(*pair, stopped) for pair in ends.items()])


def add_baseline(path, name, episodes, **fields):
    """Takes its returns, or its episodes by measure."""
    run = RunDirectory(path)
    episodes = episodes if isinstance(episodes, dict) else {"mean_return": [*episodes]}
    count, task = len(episodes["mean_return"]), baseline_scores.task_mark(provenance.read(run))
    usual = {"task": task, "count": count, "same_starts": count, "time": 0, "episodes": episodes}
    scores = baseline_scores.BaselineScores(player=provenance.Code(name), **usual | fields)
    baseline_scores.write(run, [*baseline_scores.read(run), scores])


def _end(steps, episodes, stopped):
    latest = episodes if isinstance(episodes, dict) else {"mean_return": episodes}
    best = latest | {"mean_return": [value + 10 for value in latest["mean_return"]]}
    scores = {"latest": latest, "best": best}
    return final_scores.FinalScores(
        **{k: {"steps": steps, "episodes": x} for k, x in scores.items()}, stopped=stopped
    )


def write_table(run, name, rows):
    (run / "metrics").mkdir(exist_ok=True)
    with (run / "metrics" / f"{name}.csv").open("w", newline="") as file:
        headings = dict.fromkeys(["steps", *(key for row in rows for key in row)])
        writer = csv.DictWriter(file, [*headings], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def delete_column(run, name, column):
    rows = RunDirectory(run).metric_rows(name)
    write_table(run, name, [{k: x for k, x in row.items() if k != column} for row in rows])


def code(role="env", name="/home/game.py:Game", digest="a" * 16):
    return {"code": {role: {"name": name, "digest": digest}}}


def compared(folder, measure="mean_return", steps=None):
    return compare(gather([str(folder)], measure), steps, lowest_wins=False)


def scores(task):
    return {entry.method: entry.scores.tolist() for entry in task.entries}


def rows(folder, **options):
    return {task.name: scores(task) for task in compared(folder, **options).tasks}


def noted(comparison, *words):
    """Returns whether one note has all the words."""
    return any(all(str(word) in note for word in words) for note in comparison.notes)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
