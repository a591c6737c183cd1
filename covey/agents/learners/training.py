"""The trainers of several learners as one."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from covey.agents.learners.acting import ROWS, JointPolicy, prefixed
from covey.errors import UsageError
from covey.replay.interface import Replay
from covey.replay.tables import Pacing, TableSpec
from covey.specs import TeamSpec
from covey.trainers.base import Trainer
from covey.types import Nest

MAIN = ""  # The learner of the groups that have none of their own.
LEARNERS = "learners/"  # In a checkpoint, before a learner's name.
_PACE = "pace"


@dataclasses.dataclass
class Datasets:
    """Each learner's, and its first table."""

    each: Mapping[str, Iterator[Nest]]
    tables: Mapping[str, TableSpec]
    replay: Replay

    def close(self) -> None:
        for dataset in self.each.values():
            getattr(dataset, "close", lambda: None)()


class JointTrainer:
    """Does as a `Trainer`. A call of the first makes the others catch up with their own rows.

    Attributes:
        trainers: by their learners' names.
    """

    def __init__(self, spec: TeamSpec, trainers: Mapping[str, Trainer], datasets: Datasets) -> None:
        self.trainers, self._tables, self._replay = dict(trainers), datasets.tables, datasets.replay
        self.policy = JointPolicy(spec, [x.policy for x in trainers.values()])
        self.steps, self.progress, self.critic_warm_up = 0, 0.0, 0
        self.require_memory: Callable[[float], None] | None = None
        self._first = next(iter(trainers))
        # Each one's rows so far, and the samples that they have earned and it has yet to draw.
        self._paces = {name: np.zeros(2) for name in trainers}
        for name, trainer in trainers.items():
            trainer.prioritiser = self._tables[name].prioritiser(self._replay)

    @property
    def updates(self) -> int:
        return self.trainers[self._first].updates

    def record(self, statistics: Mapping[str, list[Any]]) -> None:
        for name, trainer in self.trainers.items():
            pairs = ((key.partition("/"), values) for key, values in statistics.items())
            own = {key: values for (owner, _, key), values in pairs if owner == name}
            table, pace, rows = self._tables[name], self._paces[name], sum(own.pop(ROWS, ()))
            pace[0] += rows
            pace[1] += np.clip(pace[0] - table.min_size, 0, rows) * table.samples_per_insert
            if own:
                trainer.record(own)

    def step(self) -> None:
        first = self._tables[self._first]
        for name, trainer in self.trainers.items():
            table = self._tables[name]
            trainer.steps, trainer.progress = self.steps, self.progress
            trainer.require_memory = self.require_memory
            ratio = _updates_per_step(table) / _updates_per_step(first)
            trainer.critic_warm_up = round(self.critic_warm_up * ratio)
            if name == self._first:
                trainer.step()
            while name != self._first and self._is_due(name):
                trainer.step()
                self._paces[name][1] -= table.rows_per_call

    def take_metrics(self) -> dict[str, float]:
        found: dict[str, float] = {}
        for name, trainer in self.trainers.items():
            own = trainer.take_metrics()
            found |= {prefixed(name, key): x for key, x in own.items()}
            found |= {f"{name or 'main'}/updates": trainer.updates} if own else {}
        return found

    def untaken_metrics(self) -> dict[str, Any]:
        return {name: [x.untaken_metrics(), x.prioritiser] for name, x in self.trainers.items()}

    def get_variables(self, names: Sequence[str]) -> list[list[np.ndarray]]:
        each = [x.get_variables(["counters", "policy"]) for x in self.trainers.values()]
        counts = np.array([len(weights) for _, weights in each])
        served = {
            "counters": [*(counters[0] for counters, _ in each), counts],
            "policy": [x for _, weights in each for x in weights],
        }
        return [served[name] for name in names]

    def save(self) -> dict[str, np.ndarray]:
        return {
            f"{LEARNERS}{name}/{key}": array
            for name, trainer in self.trainers.items()
            for key, array in (trainer.save() | {_PACE: self._paces[name].copy()}).items()
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        parts = {key: key.removeprefix(LEARNERS).partition("/") for key in state}
        if {owner for owner, _, _ in parts.values()} != self.trainers.keys():
            raise UsageError(
                "the checkpoint is of other learners. A run keeps those that it began with."
            )
        for name, trainer in self.trainers.items():
            own = {rest: state[key] for key, (owner, _, rest) in parts.items() if owner == name}
            self._paces[name][:] = own.pop(_PACE)
            trainer.restore(own)

    def _is_due(self, name: str) -> bool:
        table = self._tables[name]
        if table.pacing is Pacing.ROLLOUTS:
            return self._replay.size(table.name) >= table.rows_per_call
        return bool(self._paces[name][1] >= table.rows_per_call)


def _updates_per_step(table: TableSpec) -> float:
    return table.updates_per_call / table.steps_per_call
