"""The node that plays the environment and fills replay."""

import datetime
import functools
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import reverb
import tensorflow as tf
from acme import core

from covey.environments.checks import require_finite
from covey.environments.cooperation import RewardComparison
from covey.environments.wrappers.opposed import Opposed
from covey.executors.episodes import EpisodeTracker, means
from covey.executors.self_play import PoolOpponents
from covey.experiments.plan import Plan, Role
from covey.nodes import team_reward
from covey.nodes.pool import PublishedPool, SnapshotPool
from covey.replay import reports
from covey.replay.interface import Replay
from covey.replay.reverb_replay import ReverbReplay

MOST_ROUNDS = 1000  # Between two reports, or two writes of the adder.


class ExecutorNode:
    """Steps its copies of the environment, and reports what it has done.

    Attributes:
        executor: the agent's executor.
        num_copies: how many steps one round makes.
        most_rounds: how many it should play before it writes their rows.
        unreported_steps: those that it has made since its last report.
    """

    def __init__(
        self,
        plan: Plan,
        address: str,
        variable_source: core.VariableSource,
        *,
        index: int,
        steps_done: int,
        state: Mapping[str, Any],
        alone: bool = False,
        replay: Replay | None = None,
        pool: SnapshotPool | None = None,
    ) -> None:
        """`steps_done` keeps a resumed run from repeating episodes. `state` is its last.

        One that is `alone` may spread a slow environment over the machine's cores. Without a
        `replay`, it writes to the tables at `address`, and without a `pool` it reads that there.
        """
        self.num_copies = plan.settings.num_copies
        self._index = index
        self._client = reverb.Client(address)
        seed = plan.seed(Role.EXECUTOR, index, steps_done, 0)
        rng = np.random.default_rng(plan.seed(Role.EXECUTOR, index, steps_done, 1))
        builder, spec, tables = plan.builder, plan.spec, plan.tables
        self.most_rounds = min(math.ceil(tables[0].steps_at_once / self.num_copies), MOST_ROUNDS)
        adder = builder.make_adder(tables, replay or ReverbReplay(self._client, tables), rng)
        with tf.device("CPU:0"):
            self.executor = builder.make_executor(
                spec, adder, variable_source, self.num_copies, rng
            )
        self.executor.began_trained = bool(plan.experiment.init_from)
        self.executor.restore(state)
        self.executor.update()
        steps_alone = (plan.experiment.steps - steps_done) * alone
        self._environment = plan.make_environment(
            self.num_copies, seed, steps_alone, plan.settings.repeatable
        )
        if (settings := plan.settings).opponents in ("pool", "prioritised"):
            with tf.device("CPU:0"):
                opponents = PoolOpponents(
                    functools.partial(builder.make_policy, spec),
                    (pool or PublishedPool(self._client)).draw,
                    settings.pool_share,
                    settings.pool_random_share,
                    settings.pool_epsilon,
                    len(settings.sides),
                    self.num_copies,
                    rng,
                    self.executor.statistics,
                )
            self._environment = Opposed(self._environment, settings.sides, opponents)
        self._tracker = EpisodeTracker(spec, self.num_copies)
        self._rewards = RewardComparison() if team_reward.is_watched(plan) else None
        self._view = self._environment.reset()
        self.executor.observe_first(self._view)
        self.unreported_steps = 0
        self._reported_rows = 0
        self._busy = datetime.timedelta()  # As no number, it stays out of a repeatable checkpoint.

    def collect(self, rounds: int, should_stop: Callable[[], bool]) -> int:
        """Steps every copy up to `rounds` times, writes the rows, and returns the steps made."""
        steps = 0
        for done in range(0, rounds, self.most_rounds):
            steps += self.play(min(rounds - done, self.most_rounds), should_stop)
            self.executor.adder.write()
            if should_stop():
                break
        return steps

    def play(self, rounds: int, should_stop: Callable[[], bool]) -> int:
        """As `collect`, but the rows wait in the adder."""
        started, steps, spec = time.perf_counter(), 0, self._environment.spec
        while steps < rounds * self.num_copies and not should_stop():
            require_finite(spec, self._view)
            actions = self.executor.select_action(self._view)
            step = self._environment.step(actions)
            require_finite(spec, step.reached, step.reward)
            self.executor.observe(actions, step)
            self._tracker.add(self._view, step)
            if self._rewards:
                self._rewards.add(self._view, step)
            self._view = step.view
            steps += self.num_copies
            self.unreported_steps += self.num_copies
        self._busy += datetime.timedelta(seconds=time.perf_counter() - started)
        return steps

    def flush(self) -> None:
        """Writes the rows that are still open, so that a checkpoint holds every step."""
        self.executor.adder.write(flush=True)

    def take_statistics(self) -> dict[str, list[Any]]:
        taken = dict(self.executor.statistics)
        self.executor.statistics.clear()
        return taken

    def report(self, **further: Any) -> None:
        """Tells the trainer's node what has happened since the last report, but for statistics."""
        rows = self.executor.adder.rows_written
        report = {
            "kind": "executor",
            "index": self._index,
            "steps": self.unreported_steps,
            "rows": rows - self._reported_rows,
            "busy_seconds": self._busy.total_seconds(),
            "policy_version": self.executor.policy_version,
            "means": means(self._tracker.take()),
            "state": self.executor.state(),
        }
        reports.send(self._client, report | team_reward.verdict(self._rewards) | further)
        self.unreported_steps, self._reported_rows, self._busy = 0, rows, datetime.timedelta()

    def close(self) -> None:
        self.executor.adder.close()
        self._environment.close()
