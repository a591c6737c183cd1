"""Runs the trainer, its one executor and the evaluator in the same process."""

import contextlib
import functools
from collections.abc import Callable

from covey.experiments.plan import Plan
from covey.nodes.conclusion import conclude
from covey.nodes.deadline import Deadline
from covey.nodes.evaluator import EvaluatorNode
from covey.nodes.executor import ExecutorNode
from covey.nodes.interrupts import Interrupted
from covey.nodes.loops import AlternatingLoop, Loop, OverlappingLoop
from covey.nodes.repeatable import RepeatableLoop
from covey.nodes.stalls import StallWatch
from covey.nodes.trainer import Result, open_trainer_node
from covey.replay.tables import Pacing

_LOOPS: dict[Pacing, Callable[..., Loop]] = {
    Pacing.SAMPLES_PER_INSERT: OverlappingLoop,
    Pacing.ROLLOUTS: AlternatingLoop,
}


def train(plan: Plan, address: str, deadline: Deadline) -> Result:
    """Trains until the budget is spent, with the plan's tables and the reports at `address`."""
    with (
        open_trainer_node(plan, address, deadline.extend) as node,
        StallWatch(plan.settings.stall_seconds) as stalls,
    ):
        learner = node.learner
        make_collector = functools.partial(
            ExecutorNode,
            address=address,
            variable_source=learner.trainer,
            index=0,
            alone=True,
            replay=learner.replay,
            pool=learner.pool,
        )
        evaluator = EvaluatorNode(plan, alone=True)
        kind = RepeatableLoop if plan.settings.repeatable else _LOOPS[learner.table.pacing]
        with contextlib.closing(
            kind(plan, node, make_collector, evaluator, deadline, stalls)
        ) as loop:
            loop.run()
        # It has been saved.
        with deadline.excusing_failure(), deadline.leaving_if_stuck(lambda: node.steps):
            return conclude(plan, node, evaluator, stalls, lambda: deadline.requested.signal_number)
        raise Interrupted(deadline.requested.signal_number, plan.directory, node.steps)
