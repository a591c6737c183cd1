"""The JSON that the marl-eval package reads.

Within one of its environments, it takes every method to have the same runs and evaluation points.
"""

import collections
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from covey.errors import UsageError
from covey.evaluation.play import MOST_EPISODES
from covey.evaluation.snapshot_scores import Match
from covey.reports.comparison import Comparison, Task, reaches
from covey.reports.gathering import Run
from covey.runs.directory import RunDirectory

_FRESH_SEED = 2**32  # Plus the run's. Its own evaluations use seeds below 2**31.
_ABSOLUTE_FACTOR = 10


def export(comparison: Comparison, warn: Callable[[str], None]) -> dict[str, Any]:
    """Plays each run's best snapshot afresh, for marl-eval's absolute metrics."""
    measures = {"return": "mean_return"}
    if comparison.measure != "mean_return":
        measures[comparison.measure.replace("/", "_").lower()] = comparison.measure
    tasks = {task.name.lower(): _task(task, measures, warn) for task in comparison.tasks}
    shapes = {
        tuple(
            sorted((method, key, len(run)) for method, x in task.items() for key, run in x.items())
        )
        for task in tasks.values()
    }
    if len(shapes) == 1:
        return {"covey": tasks}
    warn("the tasks differ in their methods, seeds or evaluations, so each is an environment.")
    return {name: {name: task} for name, task in tasks.items()}


def _task(task: Task, measures: dict[str, str], warn: Callable[[str], None]) -> dict[str, Any]:
    count = min(len(entry.runs) for entry in task.entries)
    if any(len(entry.runs) > count for entry in task.entries):
        warn(f"{task.name}: every method needs as many runs, so each gives its first {count}.")
    kept = {entry.method.lower(): entry.runs[:count] for entry in task.entries}
    seeds = {tuple(run.seed for run in runs) for runs in kept.values()}
    keys = [f"run_{index}" for index in range(count)]
    if len(seeds) == 1 and len(set(shared := seeds.pop())) == count:
        keys = [f"seed_{seed}" for seed in shared]
    every = [run for runs in kept.values() for run in runs]
    assert task.steps
    points = min((_points(run, every, task.steps) for run in every), key=len)
    if any(np.abs(run.steps - at).min() > 0.01 * at for run in every for at in points):
        warn(f"{task.name}: evaluations came at different steps, so each run gives its nearest.")
    return {
        method: {
            key: dict(_evaluations(run, points, measures, warn))
            for key, run in zip(keys, runs, strict=True)
        }
        for method, runs in kept.items()
    }


def _points(run: Run, every: list[Run], horizon: int) -> list[int]:
    within = [
        int(x) for x in run.steps if x <= 1.01 * horizon and all(reaches(r, x) for r in every)
    ]
    return within or [horizon]


def _evaluations(
    run: Run, points: list[int], measures: dict[str, str], warn: Callable[[str], None]
) -> Iterator[tuple[str, dict[str, Any]]]:
    directory, episodes = RunDirectory(run.path), collections.defaultdict(list)
    for row in directory.metric_rows("evaluation_episodes"):
        episodes[row["steps"]].append(row)
    if not episodes:
        raise UsageError(f"{run.path} has lost its metrics/evaluation_episodes.csv.")
    for number, steps in enumerate(points, start=1):
        rows = episodes[min(episodes, key=lambda at: abs(at - steps))]
        values = {name: [row.get(x, 0.0) for row in rows] for name, x in measures.items()}
        yield f"step_{number}", {"step_count": steps, **values}
    count = min(_ABSOLUTE_FACTOR * len(rows), MOST_EPISODES)
    try:
        match = Match(directory.snapshot_path("best"), None, {}, {})
        played = match.play(count, _FRESH_SEED + run.seed)
    except UsageError as error:
        warn(f"{run.path} has no absolute metrics: {error}")
        return
    blank = [0.0] * len(played["length"])
    yield "absolute_metrics", {name: played.get(x, blank) for name, x in measures.items()}
