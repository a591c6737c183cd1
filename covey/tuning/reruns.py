"""Trains the best trials again on fresh seeds, beside the defaults, and says which is best."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from optuna.trial import FrozenTrial
from scipy import stats

from covey.environments.registry import short_name
from covey.executors.episodes import means
from covey.sweeps.member import Member
from covey.tuning.trials import Search, described

FOLDER, DEFAULTS = "reruns", "defaults"


class Gain(NamedTuple):
    """A mean score less that of the defaults, and its interval."""

    value: float
    low: float
    high: float


@dataclasses.dataclass(frozen=True)
class Candidate:
    """The defaults or a trial's settings, with a run for each fresh seed."""

    name: str
    settings: dict[str, Any]
    members: list[Member]


@dataclasses.dataclass(frozen=True)
class Standing:
    """`scores` has one for each seed, or none if any run failed."""

    candidate: Candidate
    scores: list[float]
    gain: Gain | None


def candidates(
    search: Search, ranked: Sequence[FrozenTrial], finalists: int, seeds: int
) -> list[Candidate]:
    """Returns the defaults, and then the finalists.

    One of an earlier, shorter search stays, since each has had its chance to win by luck.
    """
    distinct: dict[str, FrozenTrial] = {}
    for trial in ranked:
        if not search.is_default(settings := search.settings(trial.params)):
            distinct.setdefault(described(settings), trial)
    chosen: dict[str, dict[str, Any]] = {DEFAULTS: {}}
    for place, trial in enumerate(distinct.values()):
        name = f"trial-{trial.number}"
        if place < finalists or (search.out / FOLDER / name).exists():
            chosen[name] = search.settings(trial.params)
    agent, first = short_name(search.values["agent"]), search.values["seed"] + 1
    return [
        Candidate(
            name,
            settings,
            [
                search.member(f"{FOLDER}/{name}", x, settings | {"method_name": f"{agent}, {name}"})
                for x in range(first, first + seeds)
            ],
        )
        for name, settings in chosen.items()
    ]


def standings(search: Search, entered: Sequence[Candidate]) -> list[Standing]:
    """Takes what `candidates` gives, and puts the best first. The defaults win a tie."""
    scores = [_scores(search, candidate) for candidate in entered]
    found = [
        Standing(candidate, own, gain(own, scores[0], len(entered) - 1) if index else None)
        for index, (candidate, own) in enumerate(zip(entered, scores, strict=True))
    ]
    return sorted(found, key=lambda x: -np.mean(x.scores) if x.scores else np.inf)


def gain(scores: Sequence[float], defaults: Sequence[float], finalists: int) -> Gain | None:
    """Welch's interval with Bonferroni's correction: at 95%, those of all the finalists hold."""
    if not (scores and defaults):
        return None
    value = float(np.mean(scores) - np.mean(defaults))
    if not np.ptp(scores) and not np.ptp(defaults):
        return Gain(value, value, value)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Of scores that are all alike.
        test = stats.ttest_ind(scores, defaults, equal_var=False)
    return Gain(value, *map(float, test.confidence_interval(1 - 0.05 / finalists)))


def _scores(search: Search, candidate: Candidate) -> list[float]:
    ends = [member.scores() for member in candidate.members]
    return [search.score(means(x.episodes)) for x in ends if x] if all(ends) else []
