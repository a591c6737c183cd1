"""The factories and automatic choices that all agents with a queue of rollouts share."""

import abc
import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from covey.agents.builders.base import Builder, with_discount_chosen
from covey.environments.profile import Profile
from covey.errors import UsageError
from covey.executors.base import Executor
from covey.executors.costs import blank_costs
from covey.executors.rollouts import RolloutExecutor, blank_extras
from covey.networks.memory import MemoryLayout
from covey.replay.adders import Adder
from covey.replay.interface import Replay
from covey.replay.packing import RowLayout
from covey.replay.rollouts import RolloutAdder, blank_rollout
from covey.replay.tables import QueueSpec, TableSpec
from covey.replay.turns import TurnRolloutAdder
from covey.resources import memory_limit
from covey.settings import fill
from covey.specs import TeamSpec
from covey.trainers.config import HorizonConfig, OnPolicyConfig
from covey.types import Nest

C = TypeVar("C", bound=OnPolicyConfig)

QUEUE = "rollouts"
_MOST_BYTES_IN_CALL = 2**28
_BYTES_TO_TRAIN = 24  # For each byte of images.
_ROUND_COUNTS = (100, 50, 20, 10, 5, 2, 1)  # So that many numbers of copies divide the rollouts.


def is_short_sighted(config: HorizonConfig) -> bool:
    """Whether values look so few steps ahead that a target should soon bootstrap."""
    return config.discount <= 0.95 or 0 < config.horizon <= 50


class OnPolicyBuilder(Builder[C]):
    """Its first table is a queue, from which each update takes `rollouts` rows."""

    _updates_wanted = 200  # In a run, where that leaves each with a number of steps in this range.
    _steps_in_update = 200, 2500
    _longest_whole_episode, _usual_length = 50, 32  # Of a rollout.

    @property
    def replicas(self) -> int:
        return self.config.replicas

    @property
    def _classes(self) -> Mapping[str, int]:
        """How many each predicted label has, in the policy's order."""
        return {}

    @property
    def _max_lag(self) -> int:
        return 0

    @property
    def _updates_per_call(self) -> int:
        return 1

    @property
    @abc.abstractmethod
    def memory_layout(self) -> MemoryLayout:
        """That of the policy. A rollout holds the memory from before its first step."""

    def make_tables(self, spec: TeamSpec) -> list[TableSpec]:
        rows, length = self.config.rollouts, self.config.rollout_length
        queue = QueueSpec(
            name=QUEUE,
            layout=self._layout(spec, length),
            capacity=rows * self._updates_per_call * (1 + self._max_lag),
            batch_size=rows,
            updates_per_call=self._updates_per_call,
            steps_per_row=length,
            turns=spec.turns,
            max_lag=self._max_lag,
        )
        return [queue]

    def make_adder(
        self, tables: list[TableSpec], replay: Replay, rng: np.random.Generator
    ) -> Adder:
        writers = [replay.writer(table.name) for table in tables]
        if tables[0].turns:
            return TurnRolloutAdder(writers, rng, tables[0].steps_per_row)
        late_rewards = self._late_rewards(self.config.discount)
        return self._with_horizon(RolloutAdder(writers, rng, tables[0].steps_per_row, late_rewards))

    def make_dataset(self, tables: list[TableSpec], replay: Replay) -> Iterator[Nest]:
        return replay.batches(tables[0].name)

    def make_executor(self, spec: TeamSpec, *arguments: Any) -> Executor:
        policy = self.make_policy(spec)
        return RolloutExecutor(policy, *arguments, classes=self._classes).count_costs(self.limits)

    def _layout(self, spec: TeamSpec, length: int) -> RowLayout:
        memory = self.memory_layout.blank(spec, batch=1)
        extras = blank_extras(spec, length, len(self._classes), memory)
        extras |= blank_costs(spec, len(self.limits), length)
        row = blank_rollout(spec, length, extras)
        return RowLayout(row._replace(view=self._timed(row.view), reached=self._timed(row.reached)))

    def _with_rollouts_chosen(self, config: C, profile: Profile, steps: int) -> C:
        """Fits the size of an update to the budget, the episodes and the number of copies."""
        (least, most), updates = self._steps_in_update, self._updates_per_call
        wanted = min(
            max(steps // self._updates_wanted, least), most, max(steps // (4 * updates), 1)
        )
        step_bytes = RowLayout(blank_rollout(profile.spec, 1, {})).row_bytes
        room = min(_MOST_BYTES_IN_CALL, int(memory_limit().budget / _BYTES_TO_TRAIN))
        wanted = min(wanted, max(room // (updates * step_bytes), 1))
        length = profile.time_limit or self._usual_length
        length = length if length <= self._longest_whole_episode else self._usual_length
        reason = (
            "a whole episode" if profile.time_limit == length <= wanted else "a part of an episode"
        )
        config = fill(
            with_discount_chosen(config, profile), reason, rollout_length=min(length, wanted)
        )
        rows = max(wanted // config.rollout_length, 1)
        copies = profile.num_copies or next(x for x in _ROUND_COUNTS if x <= rows * updates)
        by_copies = copies // math.gcd(copies, updates)
        unit = math.lcm(by_copies, config.replicas)
        rows = unit * max(round(rows / unit), 1)
        reason = f"about {steps // (rows * config.rollout_length):,} updates in {steps:,} steps"
        config = fill(config, reason, rollouts=rows)
        rollouts = config.rollouts
        for divisor, among in (
            (by_copies if profile.num_copies else 1, f"num_copies = {copies}"),
            (config.replicas, f"replicas = {config.replicas}"),
        ):
            if rollouts % divisor:
                raise UsageError(
                    f"rollouts = {rollouts} cannot be shared evenly among {among}. "
                    f"Set it to a multiple of {divisor}, such as {rollouts + -rollouts % divisor}."
                )
        return config
