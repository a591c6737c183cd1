"""Picks each task's baselines from the scores that its runs hold. It runs no code."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from covey.environments import credentials
from covey.evaluation.play import LONGEST_EPISODE, UNFINISHED
from covey.evaluation.players import labels
from covey.reports.naming import unique
from covey.reports.results import MEAN_RETURN, Run, Sample
from covey.runs.baseline_scores import BaselineScores
from covey.runs.provenance import Code
from covey.runs.stored_code import edited_files

_QUARTERS = 4


@dataclasses.dataclass(frozen=True)
class Baseline:
    """One player on one task, or on all of them.

    Attributes:
        method: its label.
        values: its score on each task.
        episodes: `[episode]`, those behind its score on a single task.
    """

    method: str
    values: list[float]
    episodes: np.ndarray | None = None

    @property
    def by_task(self) -> list[np.ndarray]:
        """Its scores as equal runs, so many that an interquartile mean cuts an exact quarter."""
        return [np.full(_QUARTERS, value) for value in self.values]


def final_count(runs: Iterable[Run]) -> int:
    """Returns how many final episodes most of a task's runs were asked to play."""
    return collections.Counter(run.final_episodes for run in runs).most_common(1)[0][0]


def is_same_player(one: Code, other: Code) -> bool:
    """Whether they are versions of one player, or it has only moved."""
    names = [labels([x.name]) for x in (one, other)]
    has_moved = bool(one.digest) and one.digest == other.digest and names[0] == names[1]
    return one.name == other.name or has_moved


def newest(runs: list[Run]) -> list[BaselineScores]:
    """Returns each player's last scores on a task, if possible of as many episodes as the runs'."""
    count, found = final_count(runs), list[BaselineScores]()
    held = (scores for run in runs for scores in run.baselines)
    for scores in sorted(held, key=lambda x: (x.count != count, -x.time)):
        if not any(is_same_player(scores.player, x.player) for x in found):
            found.append(scores)
    return sorted(found, key=lambda x: x.player.name)


def of_tasks(by_task: Mapping[str, list[Run]], notes: list[str]) -> dict[str, list[Baseline]]:
    """Adds to the `notes` whatever makes a baseline's score less than a fair match for the runs."""
    held = {task: newest(runs) for task, runs in by_task.items()}
    names = sorted({x.player.name for each in held.values() for x in each})
    methods = sorted({run.method for runs in by_task.values() for run in runs})
    given = unique([*methods, *map(credentials.hidden_text, labels(names))])[len(methods) :]
    label_of = dict(zip(names, given, strict=True))
    found: dict[str, list[Baseline]] = {task: [] for task in by_task}
    for task, runs in by_task.items():
        for scores in held[task]:
            label, measure = label_of[scores.player.name], runs[0].measure
            values = Sample({k: np.array(x) for k, x in scores.episodes.items()}).of(measure)
            if values is None:
                notes.append(f"{task}: left out the baseline {label}, which has no {measure}.")
                continue
            found[task].append(Baseline(label, [float(values.mean())], values))
            notes += [f"{task}: {note}" for note in _caveats(label, scores, runs)]
    return found


def _caveats(label: str, scores: BaselineScores, runs: list[Run]) -> Iterator[str]:
    played = len(scores.episodes[MEAN_RETURN])
    if edited_files(scores.player.name, scores.player):
        yield (
            f"{label} has been edited or moved since it was scored. Run its sweep again, or name "
            "it with --baseline."
        )
    if scores.same_starts < played:
        yield (
            f"only {scores.same_starts:,} of the {played:,} episodes of {label} began as a run's "
            "did: the environment's luck depends on the play, or ignores the seed. The comparison "
            "is fair, but less exact. `covey evaluate --baseline` can seed each episode."
        )
    if others := {run.final_episodes for run in runs} - {scores.count}:
        counts = " or ".join(f"{count:,}" for count in sorted(others))
        yield f"{label} played {scores.count:,} episodes, and some runs {counts}."
    if cut := sum(scores.episodes.get(UNFINISHED, ())):
        yield f"{cut:,.0f} episodes of {label} were cut off, at {LONGEST_EPISODE:,} steps."
