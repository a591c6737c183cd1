"""A run's own parts around a Reverb server, so that each can be timed alone."""

import contextlib
from collections.abc import Iterator
from typing import Any

from benchmarks.peers.reporting import SECONDS, rate
from covey.experiments import tensorflow_setup
from covey.experiments.files import experiment_from
from covey.experiments.plan import prepare
from covey.nodes.executor import ExecutorNode
from covey.replay import reports, reverb_replay, server, tables
from covey.runs.checkpoints import Checkpoint, CheckpointStore


class Rig:
    """`values` are those of a config file."""

    def __init__(self, values: dict[str, Any], opened: contextlib.ExitStack) -> None:
        import reverb  # Covey has to be imported before TensorFlow.

        tensorflow_setup.configure(values.get("threads", 1))
        plan = prepare(experiment_from(values, None))
        specs = plan.tables
        served = [reports.make_table(), *reverb_replay.make_tables(specs)]
        address = opened.enter_context(server.serve(served))
        self.table, self.config = specs[0], plan.builder.config
        self._replay = replay = reverb_replay.ReverbReplay(reverb.Client(address), specs)
        dataset = opened.enter_context(contextlib.closing(plan.builder.make_dataset(specs, replay)))
        self.trainer = plan.builder.make_trainer(plan.spec, dataset, seed=0)
        self.trainer.prioritiser = self.table.prioritiser(replay)
        self.node = ExecutorNode(
            plan, address, self.trainer, index=0, steps_done=0, state={}, alone=True
        )
        self.node.executor.began_trained = True  # Or it would skip its policy's noise.
        opened.callback(self.node.close)

    def save(self, store: CheckpointStore, checkpoint: Checkpoint) -> None:
        rows, capacity = self.table.rows_to_save(self._replay)
        store.save(checkpoint, {self.table.name: rows}, {self.table.name: capacity})

    def collect(self, rounds: int) -> int:
        """Returns the steps made, once Reverb has their rows."""
        return self.node.collect(rounds, lambda: False)

    def fill(self, rows: int) -> None:
        """Adds at least so many rows."""
        wanted = self.node.executor.adder.rows_written + rows
        while self.node.executor.adder.rows_written < wanted:
            self.collect(10)
        self.trainer.record(self.node.executor.statistics)
        self.node.executor.statistics.clear()

    def learn(self) -> int:
        """Returns the updates made, once their losses have come back."""
        before = self.trainer.updates
        self.trainer.step()
        return self.trainer.updates - before

    def compiled_program(self) -> str:
        """Returns XLA's text for a call, once the trainer has made one that is compiled whole."""
        import tensorflow as tf

        (step,) = self.trainer._steps_by_shapes.values()
        zeros = [tf.zeros(x.shape, x.dtype) for x in step.function.input_signature]
        return step.function.experimental_get_compiler_ir(*zeros)("optimized_hlo")

    def updates_per_second(self, seconds: float = SECONDS) -> float:
        """The time that it takes to refill a queue is not counted."""
        if self.table.pacing is tables.Pacing.ROLLOUTS:
            return rate(self.learn, seconds, lambda: self.fill(self.table.rows_per_call))
        self.fill(20_000 // self.table.steps_per_row)
        return rate(self.learn, seconds)


@contextlib.contextmanager
def rig(**values: Any) -> Iterator[Rig]:
    with contextlib.ExitStack() as opened:
        yield Rig(values, opened)
