"""How a local run takes turns at collecting, training, evaluating and saving."""

import abc
import contextlib
import functools
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures

from covey.experiments.plan import Plan
from covey.nodes import names
from covey.nodes.deadline import Deadline
from covey.nodes.evaluator import EvaluatorNode
from covey.nodes.executor import MOST_ROUNDS, ExecutorNode
from covey.nodes.stalls import StallWatch
from covey.nodes.trainer import TrainerNode
from covey.replay.tables import QueueSpec

_SECONDS_BETWEEN_REPORTS = 0.5


class Loop(abc.ABC):
    """Collects and trains. It asks the rate limiter what is due, and so never waits on it."""

    def __init__(
        self,
        plan: Plan,
        node: TrainerNode,
        make_collector: Callable[..., ExecutorNode],
        evaluator: EvaluatorNode,
        deadline: Deadline,
        stalls: StallWatch,
    ) -> None:
        """`make_collector` takes a plan, `steps_done` and `state`."""
        self._plan, self._node, self._evaluator = plan, node, evaluator
        self._deadline, self._should_stop, self._stalls = deadline, deadline.requested, stalls
        self._rate_limiter = node.learner.rate_limiter
        self._make_collector = make_collector
        self._stage, self._earlier_rows = node.steering.stage, 0  # Those of earlier collectors.
        with stalls.waiting_for(names.executor(0)):
            self._collector = self._start()
        self._thread = futures.ThreadPoolExecutor(1, "trainer")
        self._thread_id = self._thread.submit(threading.get_ident).result()
        self._reported_at = time.monotonic()

    def run(self) -> None:
        with self._node.steering.until_failure():
            self._spend_budget()
        with self._stalls.waiting_for(names.TRAINER):
            self._save_at_end()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        with self._stalls.waiting_for(names.executor(0)), self._deadline.excusing_failure():
            self._collector.close()

    @abc.abstractmethod
    def _advance(self, next_log: int, next_evaluation: int) -> None:
        """Collects to about step `next_log`, never past `next_evaluation`, trains and reports."""

    @abc.abstractmethod
    def _save_on_timer(self) -> None: ...

    def _spend_budget(self) -> None:
        node, settings = self._node, self._plan.settings
        self._evaluate()
        while self._steps < node.budget and not self._should_stop():
            if self._stage != node.steering.stage:
                self._change_stage()
            period = settings.evaluation_period
            next_evaluation = min(_next_multiple(self._steps, period), node.budget)
            next_log = min(_next_multiple(self._steps, settings.log_period), next_evaluation)
            self._advance(next_log, next_evaluation)
            self._evaluate()
            if node.save_is_due:
                self._save_on_timer()
        if node.steering.stopped:  # The callback may have stopped it at that save.
            self._evaluate()

    def _start(self) -> ExecutorNode:
        return self._new_collector(self._node.steps)

    def _new_collector(self, steps_done: int) -> ExecutorNode:
        tally = self._node.run_metrics.tally
        plan = self._plan.with_env_args(tally.steering.env_args(self._stage))
        state = tally.executor_states.get("0", {})
        return self._make_collector(plan, steps_done=steps_done, state=state)

    def _change_stage(self) -> None:
        """Starts new episodes with the callback's arguments, as a resume would."""
        self._flush()
        self._stage, self._earlier_rows = self._node.steering.stage, self._rows
        with self._stalls.waiting_for(names.executor(0)):
            earlier, self._collector = self._collector, self._start()
            earlier.close()

    @property
    def _steps(self) -> int:
        return self._node.steps + self._collector.unreported_steps

    @property
    def _rows(self) -> int:
        return self._earlier_rows + self._collector.executor.adder.rows_written

    def _rounds_wanted(self, steps_in_adder: int = 0) -> int:
        """Returns about what the trainer's next call lacks."""
        wanted = self._rate_limiter.steps_wanted(self._rows) - steps_in_adder
        return min(self._rounds_for(max(wanted, 1)), MOST_ROUNDS)

    def _rounds_for(self, steps: float) -> int:
        return math.ceil(steps / self._collector.num_copies)

    @property
    def _steps_of_open_rollouts(self) -> int:
        """A step past their end would be played with old weights."""
        return self._collector.executor.adder.open_rounds * self._collector.num_copies

    def _collect(self, until: int, steps_in_adder: int = 0) -> None:
        rounds = min(self._rounds_wanted(steps_in_adder), self._rounds_for(until - self._steps))
        with self._playing(names.executor(0)) as should_stop:
            self._collector.collect(rounds, should_stop)

    @contextlib.contextmanager
    def _playing(self, node: str) -> Iterator[Callable[[], bool]]:
        """Yields `should_stop`. After a signal, the run is saved whatever the environment does."""
        with (
            self._stalls.waiting_for(node, self._should_stop) as should_stop,
            self._deadline.excusing_failure(),
            self._deadline.leaving_if_stuck(self._save_from_elsewhere),
        ):
            yield should_stop

    def _train(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Makes the calls that are due, up to a stop, and fetches the weights."""
        if self._make_calls(self._steps, meanwhile, self._should_stop):
            self._collector.executor.update()

    def _make_calls(
        self, steps: int, meanwhile: Callable[[], None], should_stop: Callable[[], bool]
    ) -> bool:
        """Returns whether any was due. They have a thread, as XLA needs no interpreter lock."""
        calls = []
        try:
            while self._rate_limiter.call_is_due(self._rows):
                calls.append(self._thread.submit(self._node.learner.train, steps))
                self._rate_limiter.calls += 1
            meanwhile()
            for call in calls:
                if should_stop():
                    break
                with self._stalls.waiting_for(names.TRAINER, thread=self._thread_id):
                    call.result()
        finally:
            begun = [call for call in reversed(calls) if not call.cancel()]
            for call in begun:
                call.exception()
        for call in reversed(begun):
            call.result()
        return bool(calls)

    def _record_statistics(self) -> None:
        self._node.learner.record(self._collector.take_statistics())

    def _report(self) -> None:
        self._collector.report(stage=self._stage)
        self._node.take_reports()
        self._reported_at = time.monotonic()

    def _evaluate(self) -> None:
        """Plays what is due. Whatever a stop cuts short waits in the checkpoint."""
        self._steer()
        self._node.request_evaluation()
        while self._node.candidates and not self._should_stop():
            episodes = None
            with self._playing(names.EVALUATOR) as should_stop:
                episodes = self._evaluator.evaluate(self._node.to_evaluate(), should_stop)
            if episodes:
                self._node.add_evaluation(episodes)
                self._steer()

    def _steer(self) -> None:
        if self._node.steering.is_due:
            with (
                self._stalls.waiting_for(names.CALLBACK),
                self._deadline.leaving_if_stuck(self._save_from_elsewhere),
            ):
                self._node.steering.tell()
        if self._node.steering.stopped and self._collector.unreported_steps:
            self._report()  # The last evaluation is of all the steps.

    def _save_at_end(self) -> None:
        self._flush()
        self._node.request_evaluation()
        self._node.save()

    def _save_from_elsewhere(self) -> int:
        """Runs in another thread, while this one is stuck in the environment."""
        self._thread.shutdown(cancel_futures=True)
        self._save_at_end()
        return self._node.steps

    def _flush(self) -> None:
        """Ends the open rows of replay, so that a checkpoint holds every step."""
        self._collector.flush()
        self._record_statistics()
        self._report()


class OverlappingLoop(Loop):
    """Collects while the trainer trains, so the executor's weights are one call old."""

    def _advance(self, next_log: int, next_evaluation: int) -> None:
        self._train(meanwhile=functools.partial(self._collect, until=next_log))
        if self._steps >= next_evaluation:
            self._train()
        self._record_statistics()
        overdue = time.monotonic() - self._reported_at >= _SECONDS_BETWEEN_REPORTS
        if overdue or self._steps >= next_log:
            self._report()

    def _save_on_timer(self) -> None:
        self._flush()
        self._node.save(wait=False)


class AlternatingLoop(Loop):
    """Collects and trains in turn, or with a `max_lag` one update ahead.

    It repeats bit for bit, so the clock shapes no row or metric.
    """

    def _advance(self, next_log: int, next_evaluation: int) -> None:
        if not self._rate_limiter.call_is_due(self._rows):  # A restored queue may hold a batch.
            self._collect(next_log, self._steps_of_open_rollouts)
        table = self._node.learner.table
        if ahead := isinstance(table, QueueSpec) and table.max_lag > 0:
            self._play_ahead(next_evaluation)
        if not ahead or self._steps >= next_evaluation:
            self._train()
        self._record_statistics()
        self._report()

    def _play_ahead(self, until: int) -> None:
        """Makes the call that is due, and meanwhile plays the next one's rollouts."""
        if self._rate_limiter.call_is_due(self._rows):
            self._train(meanwhile=lambda: self._collect(until, self._steps_of_open_rollouts))

    def _save_on_timer(self) -> None:
        self._node.save(with_log=False, wait=False)


def _next_multiple(steps: int, period: int) -> int:
    return (steps // period + 1) * period
