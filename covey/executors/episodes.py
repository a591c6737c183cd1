"""Adds up the returns of the episodes under way in each copy of an environment."""

import warnings
from collections.abc import Mapping

import numpy as np

from covey.environments import signals
from covey.specs import TeamSpec
from covey.types import ByGroup, Step, View

# For each measure, one number for each episode: "mean_return", "team_return", "return/<group>",
# "length", and the environment's own "cost/<name>", "tally/<name>", "info/<key>" and
# "info_sum/<key>".
Episodes = dict[str, list[float]]

RETURN, COST, TALLY, INFO, INFO_SUM = "return/", "cost/", "tally/", "info/", "info_sum/"
SIDE = "side/"  # Where there are opponents, before each side's name: its return.
MOST_INFO_KEYS = 1_000  # An environment may make up keys without end, and each is two columns.


class _InfoNumber:
    """What the agents of one group have reported under one key, as `[batch, agent]` arrays."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.last, self.total = np.zeros(shape), np.zeros(shape)
        self.reported = np.zeros(shape, bool)

    def add(self, values: np.ndarray) -> None:
        """Takes `[batch, agent]`, with NaN where the step did not report it."""
        given = ~np.isnan(values)
        np.copyto(self.last, values, where=given)
        np.add(self.total, values, out=self.total, where=given)
        self.reported |= given

    def clear(self, copies: np.ndarray) -> None:
        """Takes a bool `[batch]`."""
        self.last[copies] = self.total[copies] = self.reported[copies] = 0


class EpisodeTracker:
    """A mean return is over the agents that acted or were paid in the episode, and were not frozen.

    An info's last value and its sum are each agent's own, averaged over those that reported it.
    """

    def __init__(self, spec: TeamSpec, num_copies: int) -> None:
        self._team = tuple(spec.groups)
        self._info: dict[str, dict[str, _InfoNumber]] = {}  # By key and group.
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
            self._took_part[name] = self._took_part.get(name, False) | present | (reward != 0)
        for prefix, key in ((COST, signals.COSTS), (TALLY, signals.TALLIES), (SIDE, signals.SIDES)):
            for name, values in step.extras.get(key, {}).items():
                self._sums[prefix + name] = self._sums.get(prefix + name, 0) + values.astype(float)
        for key, by_group in step.extras.get(signals.INFO, {}).items():
            self._add_info(key, by_group)
        if step.over.any():
            self._finish(step.over, step.over & counted)

    def take(self) -> Episodes:
        """Returns the episodes that have ended since the last call."""
        finished, self._finished = self._finished, {}
        return finished

    def _finish(self, over: np.ndarray, counted: np.ndarray) -> None:
        """Takes two bool `[batch]`: the copies to start again, and those of them to keep."""
        earlier = len(self._finished.get("length", ()))  # A cost that shows up late was 0 in them.
        for measure, values in self._measures().items():
            kept = self._finished.setdefault(measure, [0.0] * earlier)
            kept.extend(values[counted].tolist())
        for arrays in (self._returns, self._took_part, self._sums, {"length": self._lengths}):
            for tally in arrays.values():
                tally[over] = 0
        for numbers in self._info.values():
            for number in numbers.values():
                number.clear(over)

    def _add_info(self, key: str, by_group: ByGroup) -> None:
        """Takes `[batch, agent]`, with NaN where the step did not report it."""
        if key not in self._info and len(self._info) >= MOST_INFO_KEYS:
            warnings.warn(
                f"the environment's infos have over {MOST_INFO_KEYS:,} keys, and the later ones "
                "are not logged. Report fewer.",
                stacklevel=1,
            )
            return
        numbers = self._info.setdefault(key, {})
        for group, values in by_group.items():
            if group not in numbers:
                numbers[group] = _InfoNumber(values.shape)
            numbers[group].add(values)

    def _info_measures(self) -> dict[str, np.ndarray]:
        """A number of the whole team's goes by `team/KEY` where agents report one of that name."""
        measures = {}
        for key, by_group in self._info.items():
            team = [x for group, x in by_group.items() if group == signals.WHOLE_TEAM]
            agents = [x for group, x in by_group.items() if group != signals.WHOLE_TEAM]
            for name, numbers in ((key, agents), (f"team/{key}" if agents else key, team)):
                if numbers:
                    count = np.maximum(sum(x.reported.sum(axis=1) for x in numbers), 1)
                    measures[INFO + name] = sum(x.last.sum(axis=1) for x in numbers) / count
                    measures[INFO_SUM + name] = sum(x.total.sum(axis=1) for x in numbers) / count
        return measures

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
            **self._info_measures(),
        }


def named(summary: Mapping[str, float], prefix: str) -> dict[str, float]:
    """Returns the measures that start with `prefix`, by the rest of their names."""
    return {x.removeprefix(prefix): value for x, value in summary.items() if x.startswith(prefix)}


def means(episodes: Episodes) -> dict[str, float]:
    """Returns each measure's mean, and the number of "episodes"."""
    count = len(episodes.get("length", ()))
    averaged = {measure: float(np.mean(values)) for measure, values in episodes.items() if values}
    return {**averaged, "episodes": count}
