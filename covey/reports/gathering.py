"""Reads the runs of a report, as data: nothing that a run names is imported or called."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from covey.environments import credentials
from covey.errors import UsageError, unknown_name
from covey.evaluation.play import UNFINISHED
from covey.executors.episodes import INFO
from covey.reports import naming
from covey.reports.finding import find
from covey.reports.naming import grouped
from covey.reports.results import LENGTH, MEAN_RETURN, End, Run, Sample, may_be_absent
from covey.runs import baseline_scores, config_file, damage, final_scores, provenance
from covey.runs.baseline_scores import BaselineScores
from covey.runs.checkpoints import CheckpointStore
from covey.runs.directory import RunDirectory
from covey.runs.progress import Tally

_NOT_MEASURES = {"steps", "seconds", "episodes"}


@dataclasses.dataclass(frozen=True)
class Gathered:
    """`notes` say which runs are damaged or were left out, and why."""

    measure: str
    runs: list[Run]
    notes: list[str]


@dataclasses.dataclass(frozen=True)
class _Stored:
    """A run's files, before the report's measure is known. `columns` names all that it has."""

    directory: RunDirectory
    provenance: provenance.Provenance
    rows: list[dict[str, float]]
    ends: list[End]
    columns: set[str]
    baselines: list[BaselineScores]


class _Notes(list[str]):
    def about(self, run: RunDirectory, shown_path: str, text: str) -> None:
        self.append(credentials.hidden_text(text.replace(str(run.path), shown_path)))


def gather(folders: Sequence[str], measure: str) -> Gathered:
    """`measure` is a column of evaluation.csv, or a key of the environment's `info`."""
    notes = _Notes()
    wanted = {measure, INFO + measure, MEAN_RETURN, LENGTH, UNFINISHED}
    stored = [x for directory in find(folders) if (x := _read(directory, wanted, notes))]
    columns = {name for each in stored for name in each.columns} - _NOT_MEASURES
    if not columns:
        raise UsageError(" ".join(["no run there has been evaluated yet.", *notes[:3]]))
    if measure not in columns and INFO + measure not in columns:
        raise unknown_name("metric", measure, columns)
    measure = measure if measure in columns else INFO + measure
    reporting = {naming.environment_of(x.provenance) for x in stored if measure in x.columns}
    runs = []
    for each in stored:
        shown = _shown(each.directory.path, each.provenance.config)
        try:
            is_reported = naming.environment_of(each.provenance) in reporting
            runs.append(_measured(each, shown, measure, is_reported, notes))
        except UsageError as error:
            notes.about(each.directory, shown, f"Left out {shown}: {error}")
    if not runs:
        raise UsageError(" ".join([f"no run there can be compared by {measure}.", *notes[:3]]))
    notes += naming.name(runs)
    runs = _without_repeats(sorted(runs, key=lambda run: (run.task, run.method, run.seed)), notes)
    return Gathered(measure, runs, list(notes))


def _read(run: RunDirectory, wanted: set[str], notes: _Notes) -> _Stored | None:
    """A run counts if its settings and evaluations can be read. Any other damage is named."""
    shown = _shown(run.path, {})
    try:
        record = provenance.read(run)
        shown = _shown(run.path, record.config)
        rows = run.metric_rows("evaluation")
    except (UsageError, OSError) as error:
        notes.about(run, shown, f"Left out {shown}: {_cause(run, error)}")
        return None
    for problem in damage.problems(run):
        notes.about(run, shown, f"{shown}: {problem}")
    scores = []
    with contextlib.suppress(UsageError):  # It is among those problems.
        scores = final_scores.read(run)

    def sample(snapshot: final_scores.Scores) -> Sample:
        return Sample({x: np.array(snapshot.episodes[x]) for x in wanted & {*snapshot.episodes}})

    began = record.task_began or -1
    rows = [row for row in rows if row.get("steps", began) > began]
    scores = [x for x in scores if x.latest.steps > began and x.latest.episodes.get(MEAN_RETURN)]
    columns = {name for row in rows for name in row}
    columns |= {name for x in scores for name in (*x.latest.episodes, *x.best.episodes)}
    ends = [End(x.latest.steps, sample(x.latest), sample(x.best), x.stopped) for x in scores]
    try:
        baselines = _baselines(run, record, wanted)
    except UsageError as error:
        notes.about(run, shown, f"{shown}: {error}")
        baselines = []
    return _Stored(run, record, rows, ends, columns, baselines)


def _baselines(
    run: RunDirectory, record: provenance.Provenance, wanted: set[str]
) -> list[BaselineScores]:
    held = baseline_scores.read(run)
    for scores in held:
        scores.episodes = {k: x for k, x in scores.episodes.items() if k in wanted}
    return [scores for scores in held if scores.task == baseline_scores.task_mark(record)]


def _cause(run: RunDirectory, error: Exception) -> str:
    if run.exists() or not isinstance(error.__context__, FileNotFoundError):
        return str(error)
    if run.metrics_path.exists() or run.checkpoints_path.exists():
        return "it is damaged: it has lost its run.json."
    return "it has no run.json, so it never started, or is damaged."


def _measured(stored: _Stored, shown: str, measure: str, is_reported: bool, notes: _Notes) -> Run:
    """`is_reported` says whether some run of the same environment has the measure."""
    directory, rows = stored.directory, stored.rows
    if not rows:
        since = " since its task changed" if stored.provenance.task_began else ""
        raise UsageError(f"it has no evaluation{since}.")
    fillers = {UNFINISHED: 0.0}
    if may_be_absent(measure) and is_reported:
        _require_never_logged(stored, measure)
        fillers[measure] = 0.0
        if measure not in stored.columns:
            notes.about(directory, shown, f"{shown} never reported {measure}, which counts as 0.")
    names = "steps", "seconds", measure, "episodes", MEAN_RETURN, UNFINISHED
    by_steps = {row["steps"]: [(fillers | row).get(x, np.nan) for x in names] for row in rows}
    table = np.array([by_steps[steps] for steps in sorted(by_steps)])
    known = np.isfinite(table[:, :3])
    if not (whole := known.all(axis=1)).any():
        raise UsageError(f"it has no evaluation with {names[known.sum(axis=0).argmin()]}.")
    if not whole.all():
        count = f"{np.sum(~whole)} of its {len(whole)} evaluations"
        notes.about(directory, shown, f"{shown}: {count} lack a number, and are left out.")
    evaluations = dict(zip(names, table[whole].T, strict=True))
    team = directory.description().get("team", {}).get("groups", {})
    record, ends = stored.provenance, stored.ends
    return Run(directory.path, shown, record, measure, evaluations, ends, team, stored.baselines)


def _require_never_logged(stored: _Stored, measure: str) -> None:
    """Tells an empty cell that stands for 0 from one whose number was deleted."""
    if empty := {row["steps"] for row in stored.rows if measure not in row}:
        rows = _also_logged(stored.directory)
        if any(row.get(measure) and row["steps"] in empty for row in rows):
            raise UsageError(f"it is damaged: its evaluation.csv has lost {measure}.")


def _also_logged(run: RunDirectory) -> Iterator[dict[str, float]]:
    """Yields what the run's other files say of its evaluations."""
    with contextlib.suppress(UsageError):
        yield from run.metric_rows("evaluation_episodes")
    with contextlib.suppress(UsageError, OSError):
        if manifest := CheckpointStore(run.checkpoints_path).newest_manifest():
            tally = Tally.read(manifest.progress, run.checkpoints_path)
            yield from (x.means | {"steps": x.steps} for x in (tally.latest, tally.best) if x)


def _shown(path: Path, config: Mapping[str, Any]) -> str:
    """Sweeps used to name their folders by all the environment's arguments."""
    text = str(Path(*map(credentials.hidden_text, path.parts)))
    arguments = dict(config.get("env_args", {}))
    if "=" in text:
        with contextlib.suppress(ValueError, TypeError):
            request = config_file.read(path / "sweep.toml")
            arguments |= credentials.hidden(request.get("env_args", {}))
    for key, value in arguments.items():
        if credentials.is_hidden(value):
            text = re.sub(rf"(?<=,{re.escape(key)}=)[^,/]*", credentials.HIDDEN, text)
    return text


def _without_repeats(runs: list[Run], notes: list[str]) -> list[Run]:
    """A copy of a run, or the same run made again bit for bit, would narrow the interval."""
    kept: list[Run] = []
    for alike in grouped(runs, lambda run: (run.task, run.method, run.seed)).values():
        distinct: list[Run] = []
        for run in sorted(alike, key=lambda run: (-len(run.steps), -len(run.ends))):
            if first := next((x for x in distinct if _repeats(run, x)), None):
                notes.append(f"Left out {run.shown_path}: it repeats {first.shown_path}.")
                first.baselines = [*first.baselines, *run.baselines]
            else:
                distinct.append(run)
        kept += distinct
    return kept


def _repeats(run: Run, longer: Run) -> bool:
    def numbers(each: Run) -> list[float]:
        columns = (each.evaluations[x][: len(run.steps)] for x in ("steps", MEAN_RETURN))
        finals = [end.latest.mean(MEAN_RETURN) for end in each.ends[: len(run.ends)]]
        return [*np.concatenate(list(columns)), *each.values[: len(run.steps)], *finals]

    return numbers(run) == numbers(longer)
