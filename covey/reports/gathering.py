"""Finds runs, reads their evaluations, and names each one's task and method."""

import collections
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from covey.environments.registry import short_name
from covey.errors import UsageError, unknown_name
from covey.executors.episodes import INFO
from covey.launchers.experiment import INCIDENTAL_SETTINGS
from covey.runs import config_file
from covey.runs.directory import RunDirectory
from covey.settings import AUTO

MOST_RUNS = 20_000

_OF_THE_TASK = "env", "env_args", "frozen"
_NOT_OF_THE_METHOD = INCIDENTAL_SETTINGS | {
    *_OF_THE_TASK,
    *("agent", "seed", "steps", "evaluation_period", "evaluation_episodes", "logger_factory"),
    "final_episodes",
}
_NOT_MEASURES = {"steps", "seconds", "episodes"}


@dataclasses.dataclass
class Run:
    """One run's evaluations, by one measure.

    Attributes:
        config: its settings, with `AUTO` for those that Covey chose.
        steps: `[evaluation]`, rising. `seconds` and `values` go with it.
        task: names its environment, with the arguments that tell it from others.
        method: names its agent, with the settings that tell it from others on its task.
    """

    path: Path
    config: dict[str, Any]
    steps: np.ndarray
    seconds: np.ndarray
    values: np.ndarray
    task: str = ""
    method: str = ""

    @property
    def seed(self) -> int:
        return int(self.config.get("seed", 0))


@dataclasses.dataclass(frozen=True)
class Gathered:
    """`notes` say which runs were left out, and why."""

    measure: str
    runs: list[Run]
    notes: list[str]


def gather(folders: Sequence[str], measure: str) -> Gathered:
    """`measure` is a column of evaluation.csv, or a key of the environment's `info`."""
    notes, logged = [], {}
    for run in _find(folders):
        try:
            logged[run] = _config(run), run.metric_rows("evaluation")
        except UsageError as error:
            notes.append(f"Left out {run.path}: {error}")
    columns = {name for _, rows in logged.values() for row in rows for name in row} - _NOT_MEASURES
    if not columns:
        raise UsageError(" ".join(["no run there has been evaluated yet.", *notes[:1]]))
    if measure not in columns and INFO + measure not in columns:
        raise unknown_name("metric", measure, columns)
    measure = measure if measure in columns else INFO + measure
    runs = []
    for run, (config, rows) in logged.items():
        fields = "steps", "seconds", measure
        points = {row["steps"]: [*map(row.get, fields)] for row in rows if row.keys() >= {*fields}}
        if points:
            runs.append(Run(run.path, config, *np.array(sorted(points.values()), float).T))
        else:
            notes.append(f"Left out {run.path}: it has no evaluation with {measure}.")
    _name_tasks(runs)
    _name_methods(runs)
    return Gathered(measure, sorted(runs, key=lambda run: (run.task, run.method, run.seed)), notes)


def grouped(runs: Iterable[Run], key: Callable[[Run], str]) -> dict[str, list[Run]]:
    groups = collections.defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def _find(folders: Sequence[str]) -> list[RunDirectory]:
    found: dict[str, RunDirectory] = {}
    for folder in map(os.path.expanduser, folders):
        if not os.path.isdir(folder):
            raise UsageError(f"{folder} is not a directory.")
        runs = list(_runs_under(folder))
        if not runs:
            raise UsageError(f"there is no run in {folder}.")
        found |= {os.path.realpath(run.path): run for run in runs}
    if len(found) > MOST_RUNS:
        raise UsageError(f"these are {len(found):,} runs, and a report takes {MOST_RUNS:,}.")
    return list(found.values())


def _runs_under(folder: str) -> Iterator[RunDirectory]:
    visited = set()  # People gather runs with links, which may form a loop.
    for path, children, _ in os.walk(folder, followlinks=True):
        if os.path.realpath(path) in visited:
            children.clear()
        elif (run := RunDirectory(path)).exists():
            children.clear()
            yield run
        visited.add(os.path.realpath(path))
        children.sort()


def _config(run: RunDirectory) -> dict[str, Any]:
    automatic = run.description().get("automatic", ())
    return config_file.read(run.config_path) | dict.fromkeys(automatic, AUTO)


def _name_tasks(runs: list[Run]) -> None:
    def facts(run: Run) -> dict[str, Any]:
        players = {f"frozen {k}": x for k, x in run.config.get("frozen", {}).items()}
        return run.config.get("env_args", {}) | players

    environments = grouped(runs, lambda run: run.config.get("env", "unnamed"))
    for name, alike in environments.items():
        keys = _differing([facts(run) for run in alike])
        for run in alike:
            run.task = _label(_shortest(name, environments), facts(run), keys)


def _name_methods(runs: list[Run]) -> None:
    """Settings that differ only from task to task were tuned for them, and make no new method."""
    agents = grouped(runs, lambda run: run.config.get("agent", "unnamed"))
    for name, alike in agents.items():
        tasks = grouped(alike, lambda run: run.task).values()
        keys = {key for each in tasks for key in _differing([run.config for run in each])}
        for run in alike:
            run.method = _label(_shortest(name, agents), run.config, keys - _NOT_OF_THE_METHOD)


def _shortest(name: str, names: Iterable[str]) -> str:
    return short_name(name) if [*map(short_name, names)].count(short_name(name)) == 1 else name


def _differing(tables: list[dict[str, Any]]) -> set[str]:
    keys = {key for table in tables for key in table}
    return {key for key in keys if any(x.get(key) != tables[0].get(key) for x in tables)}


def _label(name: str, values: dict[str, Any], keys: set[str]) -> str:
    parts = [f"{key}={config_file.value_text(values[key])}" for key in sorted(keys & values.keys())]
    return " ".join([name, *parts])
