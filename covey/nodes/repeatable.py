"""The loop of a repeatable run, in which nothing but the seed and the settings shapes a result."""

import dataclasses
import functools
from typing import Any

import numpy as np

from covey.console import warn
from covey.nodes import names
from covey.nodes.executor import ExecutorNode
from covey.nodes.interrupts import Interrupted
from covey.nodes.loops import Loop
from covey.replay.tables import Pacing
from covey.runs import object_state
from covey.runs.array_files import Arrays

_SEEDED_AT = "seeded_at"  # The steps from which the executor and its environment took their seeds.
_STAGE = "stage"  # Theirs, and the rows from before it. A callback may since have chosen the next.


@dataclasses.dataclass
class _Turn:
    """The rounds that are played with one set of weights, and the step at which they began."""

    began: int
    rounds_left: int = 0


class RepeatableLoop(Loop):
    """Only the end of a turn changes what the trainer learns from, or the executor acts with.

    So the trainer can work during a turn, and logs, evaluations, saves and stops can fall anywhere.
    A checkpoint holds all that is under way, and a resume goes on in mid-episode.
    """

    def _start(self) -> ExecutorNode:
        node, self._overlaps = self._node, self._node.learner.table.pacing is not Pacing.ROLLOUTS
        stored, node.under_way = dict(node.under_way), {}
        if stored:
            self._turn, self._seeded_at = _Turn(0), int(stored.pop(_SEEDED_AT))
            self._stage, self._earlier_rows = map(int, stored.pop(_STAGE, (0, 0)))
            collector = self._new_collector(self._seeded_at)
            afresh = object_state.captured(node.learner.under_way())
            try:
                object_state.restore(self._own_parts(collector), stored)
            except object_state.MismatchError:
                collector.close()
                self._stage, self._earlier_rows = node.steering.stage, 0
                object_state.restore(node.learner.under_way(), afresh)
                warn(
                    "the episodes that were under way did not play out as before, and start again. "
                    "From here on, the run differs from one that never stopped."
                )
            else:
                node.run_metrics.tally.steps -= collector.unreported_steps
                return collector
        self._turn, self._seeded_at = _Turn(node.steps), node.steps
        return self._new_collector(node.steps)

    def _advance(self, next_log: int, next_evaluation: int) -> None:
        self._make_calls(self._turn.began, functools.partial(self._play, next_log), lambda: False)
        if turn_has_ended := not self._turn.rounds_left:
            self._end_turn()
        if self._steps >= next_evaluation:
            self._catch_up()
        if turn_has_ended or self._steps >= next_log:
            self._report()

    def _play(self, until: int) -> None:
        turn, collector = self._turn, self._collector
        if not turn.rounds_left:
            begun = 0 if self._overlaps else self._steps_of_open_rollouts
            turn.rounds_left = min(self._rounds_wanted(begun), collector.most_rounds)
        rounds = min(turn.rounds_left, self._rounds_for(until - self._steps))
        with (
            self._stalls.waiting_for(names.executor(0), self._should_stop) as should_stop,
            self._deadline.excusing_failure(),
        ):
            turn.rounds_left -= self._rounds_for(collector.play(rounds, should_stop))
            return
        # No checkpoint can hold half a step.
        raise Interrupted(self._should_stop.signal_number, self._plan.directory, None)

    def _end_turn(self) -> None:
        executor, trainer = self._collector.executor, self._node.learner.trainer
        self._turn.began = self._steps
        executor.adder.write()
        self._record_statistics()
        if not self._overlaps:
            self._catch_up()
        if trainer.updates > executor.policy_version:
            executor.update()

    def _catch_up(self) -> None:
        """Makes the calls that the next turn would begin with."""
        self._make_calls(self._turn.began, lambda: None, lambda: False)

    def _save_on_timer(self) -> None:
        tally = self._node.run_metrics.tally
        reported = tally.steps
        self._save(with_log=False, wait=False)
        tally.steps = reported

    def _save_at_end(self) -> None:
        self._save(with_log=self._steps >= self._node.budget, wait=True)

    def _save(self, with_log: bool, wait: bool) -> None:
        """Counts the unreported steps. A report of them would change how means are rounded."""
        self._node.run_metrics.tally.steps = self._steps
        self._node.save(with_log, wait, self._under_way)

    def _under_way(self) -> Arrays:
        arrays = object_state.captured(self._own_parts(self._collector))
        stage = np.array([self._stage, self._earlier_rows])
        return arrays | {_SEEDED_AT: np.array(self._seeded_at), _STAGE: stage}

    def _own_parts(self, collector: ExecutorNode) -> dict[str, Any]:
        return {"collector": collector, "turn": self._turn, **self._node.learner.under_way()}
