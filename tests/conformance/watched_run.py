"""Runs an experiment, and keeps hold of the parts that the launcher would throw away."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import tensorflow as tf
import tree

from covey.launchers import local

_TF_FUNCTION = type(tf.function(lambda: None))


@dataclasses.dataclass
class WatchedRun:
    """A finished run.

    Attributes:
        builder: with every setting chosen.
        trainer: compiled already, which is most of what a small run costs.
        state: what the trainer held at the end.
        batches: the last `[updates, batch, ...]` arrays that it sampled.
        traces: the name and the tracing count of each `tf.function` that Covey made.
        outermost: the names of those that were not made while another was being traced.
    """

    directory: Path
    result: Any = None
    builder: Any = None
    trainer: Any = None
    state: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    batches: Any = None
    traces: list[tuple[str, int]] = dataclasses.field(default_factory=list)
    outermost: list[str] = dataclasses.field(default_factory=list)

    def state_after(self, batches):
        """Returns the trainer's state if it goes on from the run's end with `batches`."""
        self.trainer.restore(self.state)
        self.trainer.learn_from(tree.map_structure(tf.constant, batches))
        return self.trainer.save()


def run_watched(experiment):
    run, functions = WatchedRun(Path(experiment.directory)), []
    builder_type = type(experiment.agent)
    make_trainer, make_function = builder_type.make_trainer, _TF_FUNCTION.__init__

    def noting_batches(dataset):
        for run.batches in dataset:
            yield run.batches

    def noting_trainer(builder, spec, dataset, seed):
        run.builder = builder
        run.trainer = make_trainer(builder, spec, noting_batches(dataset), seed)
        return run.trainer

    def noting_function(function, *arguments, **options):
        make_function(function, *arguments, **options)
        functions.append((function, tf.inside_function()))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builder_type, "make_trainer", noting_trainer)
        patch.setattr(_TF_FUNCTION, "__init__", noting_function)
        run.result = local.run(experiment)
    run.state = run.trainer.save()
    run.batches = run.batches and tree.map_structure(np.array, run.batches)
    for function, inner in functions:
        source = function.python_function
        source = source.func if isinstance(source, functools.partial) else source
        if getattr(source, "__module__", "").startswith("covey."):
            run.traces.append((source.__qualname__, function.experimental_get_tracing_count()))
            run.outermost += [] if inner else [source.__qualname__]
    return run
