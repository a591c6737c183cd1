"""The node that plays the environment and fills replay."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import reverb
import tensorflow as tf
from acme import core

from covey.environments.checks import require_finite
from covey.environments.cooperation import RewardComparison
from covey.executors.episodes import EpisodeTracker, means
from covey.experiments.plan import Plan, Role
from covey.nodes import team_reward
from covey.replay import reports
from covey.replay.reverb_replay import ReverbReplay

MOST_ROUNDS = 1000  # In one `collect`, which bounds the steps that wait in the adder.


class ExecutorNode:
    """Steps its copies of the environment, and reports what it has done.

    Attributes:
        executor: the agent's executor.
        num_copies: how many steps one round makes.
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
    ) -> None:
        """`steps_done` keeps a resumed run from repeating episodes. `state` is its last.

        One that is `alone` may spread a slow environment over the machine's cores.
        """
        self.num_copies = plan.settings.num_copies
        self._index = index
        self._client = reverb.Client(address)
        seed = plan.seed(Role.EXECUTOR, index, steps_done, 0)
        rng = np.random.default_rng(plan.seed(Role.EXECUTOR, index, steps_done, 1))
        builder, spec, tables = plan.builder, plan.spec, plan.tables
        adder = builder.make_adder(tables, ReverbReplay(self._client, tables), rng)
        with tf.device("CPU:0"):
            self.executor = builder.make_executor(
                spec, adder, variable_source, self.num_copies, rng
            )
        self.executor.began_trained = bool(plan.experiment.init_from)
        self.executor.restore(state)
        self.executor.update()
        steps_alone = (plan.experiment.steps - steps_done) * alone
        self._environment = plan.make_environment(self.num_copies, seed, steps_alone)
        self._tracker = EpisodeTracker(spec, self.num_copies)
        self._rewards = RewardComparison() if team_reward.is_watched(plan) else None
        self._view = self._environment.reset()
        self.executor.observe_first(self._view)
        self._unreported_steps = 0
        self._reported_rows = 0
        self._busy_seconds = 0.0

    def collect(self, rounds: int, should_stop: Callable[[], bool]) -> int:
        """Steps every copy up to `rounds` times, writes the rows, and returns the steps made."""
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
        self._busy_seconds += time.perf_counter() - started
        self._unreported_steps += steps
        self.executor.adder.write()
        return steps

    def flush(self) -> None:
        """Writes the rows that are still open, so that a checkpoint holds every step."""
        self.executor.adder.write(flush=True)

    def report(self, **further: Any) -> None:
        """Tells the trainer's node what has happened since the last report."""
        rows = self.executor.adder.rows_written
        report = {
            "kind": "executor",
            "index": self._index,
            "steps": self._unreported_steps,
            "rows": rows - self._reported_rows,
            "busy_seconds": self._busy_seconds,
            "policy_version": self.executor.policy_version,
            "means": means(self._tracker.take()),
            "state": self.executor.state(),
            "statistics": self.executor.statistics,
        }
        reports.send(self._client, report | team_reward.verdict(self._rewards) | further)
        self.executor.statistics.clear()
        self._unreported_steps, self._reported_rows, self._busy_seconds = 0, rows, 0.0

    def close(self) -> None:
        self.executor.adder.close()
        self._environment.close()
