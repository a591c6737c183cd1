"""Turns runs into curves and scores, on equal terms."""

import dataclasses
from typing import NamedTuple

import numpy as np

from covey.errors import UsageError
from covey.reports.estimates import Estimate, estimate, interquartile_mean
from covey.reports.gathering import Gathered, Run, grouped

ALL_TASKS = "all tasks, normalised"
AXES = "steps", "seconds"
MOST_TASKS, MOST_METHODS = 100, 100

_MOST_POINTS = 100
_SLACK = 1.01  # A run ends a round of its copies after its budget, so equal ones differ a little.


class Curve(NamedTuple):
    """`[point]` arrays. `runs` counts those that got so far: the interval needs all of them."""

    at: np.ndarray
    estimate: Estimate
    runs: np.ndarray


@dataclasses.dataclass(frozen=True)
class Entry:
    """One method on one task.

    Attributes:
        scores: `[run]`, at the task's `steps`.
        final: the interquartile mean of where each run ended, however long it was.
        curves: by the names in `AXES`. The entries over all tasks have none.
    """

    method: str
    runs: list[Run]
    scores: np.ndarray
    estimate: Estimate
    final: float
    curves: dict[str, Curve]


@dataclasses.dataclass(frozen=True)
class Task:
    """`entries` come best first. `steps` is where they are compared, or None for all tasks."""

    name: str
    steps: int | None
    entries: list[Entry]


@dataclasses.dataclass(frozen=True)
class Comparison:
    """`overall` is there if several tasks share a method. `notes` are warnings to the reader."""

    measure: str
    tasks: list[Task]
    overall: Task | None
    notes: list[str]

    @property
    def panels(self) -> list[Task]:
        return [*self.tasks, self.overall] if self.overall else self.tasks

    @property
    def methods(self) -> list[str]:
        return sorted({entry.method for task in self.tasks for entry in task.entries})


def compare(gathered: Gathered, steps: int | None, lowest_wins: bool) -> Comparison:
    """Scores each task's runs at `steps`, or else as far as all of them got."""
    by_task, notes = grouped(gathered.runs, lambda run: run.task), list(gathered.notes)
    if len(by_task) > MOST_TASKS or len({run.method for run in gathered.runs}) > MOST_METHODS:
        raise UsageError(
            f"a report takes {MOST_TASKS} tasks and {MOST_METHODS} methods. Name fewer directories."
        )
    tasks = [_task(name, runs, steps, lowest_wins, notes) for name, runs in by_task.items()]
    if not (tasks := [task for task in tasks if task.entries]):
        raise UsageError(f"no run has an evaluation at {steps:,} steps. Choose other --steps.")
    return Comparison(gathered.measure, tasks, _overall(tasks, lowest_wins, notes), notes)


def reaches(run: Run, steps: float) -> bool:
    return bool(run.steps[0] <= steps * _SLACK and steps <= run.steps[-1] * _SLACK)


def _task(
    name: str, runs: list[Run], steps: int | None, lowest_wins: bool, notes: list[str]
) -> Task:
    shortest, longest = (int(pick(run.steps[-1] for run in runs)) for pick in (min, max))
    horizon = steps or shortest
    if longest > shortest * _SLACK:
        notes.append(
            f"{name}: the runs are of unequal length, from {shortest:,} to {longest:,} steps. They "
            f"are compared at {horizon:,}; --steps chooses another point."
        )
    notes += [
        f"Left out {run.path}: its evaluations span {run.steps[0]:,.0f} to {run.steps[-1]:,.0f} "
        f"steps, and not {horizon:,}."
        for run in runs
        if not reaches(run, horizon)
    ]
    entries = []
    counted = [run for run in runs if reaches(run, horizon)]
    for method, alike in grouped(counted, lambda run: run.method).items():
        if len(alike) == 1:
            notes.append(f"{name}: {method} has one run, and so no interval.")
        elif len({run.seed for run in alike}) < len(alike):
            notes.append(
                f"{name}: some runs of {method} share a seed, so its interval is too narrow."
            )
        scores = np.array([_score(run, horizon) for run in alike])
        final = float(interquartile_mean(np.array([run.values[-1] for run in alike])))
        curves = {axis: _curve(alike, axis) for axis in AXES}
        entries.append(Entry(method, alike, scores, estimate([scores]), final, curves))
    return Task(name, horizon, _ranked(entries, lowest_wins))


def _score(run: Run, steps: int) -> float:
    """Returns the evaluation that was made there, or else a point between two."""
    nearest = np.abs(run.steps - steps).argmin()
    if abs(run.steps[nearest] - steps) <= steps * (_SLACK - 1):
        return run.values[nearest]
    return float(np.interp(steps, run.steps, run.values))


def _curve(runs: list[Run], axis: str) -> Curve:
    series = [getattr(run, axis) for run in runs]
    at = np.unique(np.concatenate(series))
    at = at[at >= max(x[0] for x in series)]
    if len(at) > _MOST_POINTS:
        at = np.linspace(at[0], at[-1], _MOST_POINTS)
    values = np.stack(
        [np.interp(at, x, run.values) for x, run in zip(series, runs, strict=True)], 1
    )
    # A run that has spent the common budget keeps its last score while slower ones catch up.
    budget = max(run.steps[-1] for run in runs)
    ends = [np.inf if reaches(run, budget) else x[-1] for x, run in zip(series, runs, strict=True)]
    alive = at[:, None] <= np.array(ends) * _SLACK
    result = estimate([values])
    for point in np.flatnonzero(~alive.all(axis=1)):
        result.iqm[point] = interquartile_mean(values[point, alive[point]])
        result.low[point] = result.high[point] = np.nan
    return Curve(at, result, alive.sum(axis=1))


def _overall(tasks: list[Task], lowest_wins: bool, notes: list[str]) -> Task | None:
    """Each task is scaled so that its lowest evaluation is 0, and its highest 1."""
    if len(tasks) < 2:
        return None
    scaled: dict[str, list[tuple[Entry, np.ndarray, np.ndarray]]] = {}
    for task in tasks:
        seen = np.concatenate([run.values for entry in task.entries for run in entry.runs])
        for entry in task.entries:
            both = np.array([entry.scores, [run.values[-1] for run in entry.runs]])
            scores, finals = (both - seen.min()) / (np.ptp(seen) or 1)
            scaled.setdefault(entry.method, []).append((entry, scores, finals))
    entries = []
    for method, parts in scaled.items():
        if len(parts) < len(tasks):
            notes.append(f"{method} was not run on every task, and has no score over all of them.")
            continue
        own, by_task, last = zip(*parts, strict=True)
        runs, final = [run for x in own for run in x.runs], float(interquartile_mean(*last))
        entries.append(Entry(method, runs, np.concatenate(by_task), estimate(by_task), final, {}))
    return Task(ALL_TASKS, None, _ranked(entries, lowest_wins)) if entries else None


def _ranked(entries: list[Entry], lowest_wins: bool) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry.estimate.iqm, reverse=not lowest_wins)
