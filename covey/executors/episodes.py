"""Adds up the returns of the episodes under way in each copy of an environment."""

from collections.abc import Mapping

import numpy as np

from covey.environments import signals
from covey.specs import TeamSpec
from covey.types import Step, View

# For each measure, one number for each episode: "mean_return", "team_return", "return/<group>",
# "length", and the environment's own "cost/<name>", "tally/<name>", "info/<key>" (the last value)
# and "info_sum/<key>".
Episodes = dict[str, list[float]]

RETURN, COST, TALLY, INFO, INFO_SUM = "return/", "cost/", "tally/", "info/", "info_sum/"
MOST_INFO_KEYS = 100


class EpisodeTracker:
    """A mean return is over the agents that took part in the episode, and were not frozen."""

    def __init__(self, spec: TeamSpec, num_copies: int) -> None:
        self._team = tuple(spec.groups)
        self._info_keys: set[str] = set()
        self._returns = spec.per_agent(num_copies, fill=np.float64(0))
        self._took_part = spec.per_agent(num_copies, fill=False)
        self._lengths = np.zeros(num_copies, int)
        self._sums: dict[str, np.ndarray] = {}
        self._finished: Episodes = {}

    def add(self, view: View, step: Step, counted: np.ndarray | bool = True) -> None:
        """Takes a `[batch, ...]` step from `view`. Keeps ended episodes where `counted[batch]`."""
        self._lengths += 1
        acted = {name: (reward, view.present[name]) for name, reward in step.reward.items()}
        for name, (reward, present) in (acted | step.extras.get(signals.FROZEN, {})).items():
            self._returns[name] = self._returns.get(name, 0) + reward.astype(float)
            self._took_part[name] = self._took_part.get(name, False) | present
        for prefix, key in ((COST, signals.COSTS), (TALLY, signals.TALLIES)):
            for name, values in step.extras.get(key, {}).items():
                self._sums[prefix + name] = self._sums.get(prefix + name, 0) + values.astype(float)
        for key, values in step.extras.get(signals.INFO, {}).items():
            self._add_info(key, values.astype(float))
        if not step.over.any():
            return
        earlier = len(self._finished.get("length", ()))  # A cost that shows up late was 0 in them.
        for measure, values in self._measures().items():
            kept = self._finished.setdefault(measure, [0.0] * earlier)
            kept.extend(values[step.over & counted].tolist())
        for arrays in (self._returns, self._took_part, self._sums, {"length": self._lengths}):
            for tally in arrays.values():
                tally[step.over] = 0

    def take(self) -> Episodes:
        """Returns the episodes that have ended since the last call."""
        finished, self._finished = self._finished, {}
        return finished

    def _add_info(self, key: str, values: np.ndarray) -> None:
        """Takes `[batch]`, with NaN where the step did not report it."""
        if key in self._info_keys or len(self._info_keys) < MOST_INFO_KEYS:
            self._info_keys.add(key)
            sums, missing = self._sums, np.isnan(values)
            sums[INFO + key] = np.where(missing, sums.get(INFO + key, 0), values)
            sums[INFO_SUM + key] = sums.get(INFO_SUM + key, 0) + np.where(missing, 0, values)

    def _measures(self) -> dict[str, np.ndarray]:
        totals = {name: returns.sum(axis=1) for name, returns in self._returns.items()}
        counts = {name: flags.sum(axis=1) for name, flags in self._took_part.items()}
        team, members = (np.sum([x[name] for name in self._team], axis=0) for x in (totals, counts))
        return {
            "mean_return": team / np.maximum(members, 1),
            "team_return": team,
            **{RETURN + name: totals[name] / np.maximum(counts[name], 1) for name in totals},
            "length": self._lengths,
            **self._sums,
        }


def named(summary: Mapping[str, float], prefix: str) -> dict[str, float]:
    """Returns the measures that start with `prefix`, by the rest of their names."""
    return {x.removeprefix(prefix): value for x, value in summary.items() if x.startswith(prefix)}


def means(episodes: Episodes) -> dict[str, float]:
    """Returns each measure's mean, and the number of "episodes"."""
    count = len(episodes.get("length", ()))
    averaged = {measure: float(np.mean(values)) for measure, values in episodes.items() if values}
    return {**averaged, "episodes": count}
