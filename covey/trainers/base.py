"""What every trainer shares: the compiled loop, replicas, metrics and checkpoints."""

import abc
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tree
from acme import core

from covey.errors import NonFiniteError
from covey.networks.policies import Policy
from covey.trainers import averages, replicas
from covey.trainers.averages import Average
from covey.trainers.variables import Named, assign_all
from covey.types import Nest

Metrics = dict[str, Average]

_compiled = functools.partial(tf.function, jit_compile=True, autograph=False)


class Findings(NamedTuple):
    """What `_forward` learned from its part of a batch.

    Attributes:
        gradients: summed over replicas. Losses weigh rows by their share of the whole batch, so
            the sum is the average.
        metrics: summed over replicas.
        maxima: float32 tensors, of which the greatest over replicas is kept.
    """

    gradients: Nest
    metrics: Metrics
    maxima: Nest = ()


class Phase(NamedTuple):
    """A pass over the prepared rows, and the step that follows: as `_forward` and `_backward`."""

    forward: Callable[[Nest], Findings]
    backward: Callable[[Findings, tf.Tensor], Metrics]


class Trainer(core.Learner):
    """Runs `_prepare`, `_forward` and `_backward` on each batch, several batches to a call.

    Make it and its networks inside `replicas.scope`. Each replica prepares the whole batch, takes
    its share through `_forward`, and applies the combined result to its own copy of every variable.

    Attributes:
        policy: the online policy.
        progress: the fraction of the run's steps that is done. The launcher sets it.
    """

    def __init__(self, policy: Policy, batches: Iterator[Nest], seed: int) -> None:
        """`batches` yields nests of `[updates_per_call, batch, ...]`."""
        self.policy = policy
        self.progress = 0.0
        self._policy_variables = policy.variables  # Sonnet searches for them on every read.
        self._batches = batches
        self._seed = seed
        self._strategy = tf.distribute.get_strategy() if tf.distribute.has_strategy() else None
        self._updates = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._unreported: Metrics = {}

    @abc.abstractmethod
    def _prepare(self, batch: Nest) -> Nest:
        """Does what needs the whole `[batch, ...]`: statistics, masked-mean weights and noise.

        Returns `[batch, ...]` tensors for `_forward`.
        """

    @abc.abstractmethod
    def _forward(self, rows: Nest) -> Findings:
        """Computes losses and gradients on prepared `[batch, ...]` rows, and changes nothing."""

    @abc.abstractmethod
    def _backward(self, findings: Findings, progress: tf.Tensor) -> Metrics:
        """Clips and applies the gradients. `progress` is a scalar in [0, 1]."""

    @abc.abstractmethod
    def _state(self) -> Named:
        """Returns every variable that a checkpoint must hold."""

    def _phases(self) -> list[Phase]:
        """Returns an update's passes. Each sees the weights that those before it have changed."""
        return [Phase(self._forward, self._backward)]

    def hear(self, news: Mapping[str, list[Any]]) -> None:
        """Takes what an executor has to tell besides its rows."""

    @property
    def updates(self) -> int:
        return int(self._updates.numpy())

    def step(self) -> None:
        """Makes `updates_per_call` updates."""
        self.learn_from(next(self._batches))

    def learn_from(self, batches: Nest) -> None:
        """Makes one update for each batch of `[updates, batch, ...]` tensors."""
        totals = self._step(batches, tf.constant(self.progress, tf.float32))
        metrics = tree.map_structure(lambda total: total.numpy().astype(np.float64), totals)
        if broken := [name for name, x in metrics.items() if not np.isfinite(x.total).all()]:
            losses = [name for name in broken if "loss" in name]
            raise NonFiniteError(
                f"the trainer's {', '.join(losses or broken)} stopped being finite by update "
                f"{self.updates:,}. Try a lower learning rate, or clip the gradients."
            )
        if self._unreported:
            metrics = tree.map_structure(np.add, self._unreported, metrics)
        self._unreported = metrics

    def take_metrics(self) -> dict[str, float]:
        """Returns the means over the updates since the last call."""
        metrics, self._unreported = self._unreported, {}
        return averages.as_row(metrics, self.policy.spec)

    def get_variables(self, names: Sequence[str]) -> list[list[np.ndarray]]:
        """Serves "counters", which holds the number of updates, and "policy"."""
        served = {"counters": [self._updates], "policy": self._policy_variables}
        return [[variable.numpy() for variable in served[name]] for name in names]

    def save(self) -> dict[str, np.ndarray]:
        arrays = {name: variable.numpy() for name, variable in self._all_state().items()}
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise NonFiniteError(f"the trainer's {name} is not finite, so nothing was saved.")
        return arrays

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        assign_all(self._all_state(), state)

    def _all_state(self) -> Named:
        return {"updates": self._updates, **self._state()}

    def _noise_seed(self, stream: int) -> tf.Tensor:
        """Returns an int64 `[2]` seed that is the same in all replicas and after a resume."""
        # XLA keeps 32 bits of each number. The stride leaves room for callers to add a few.
        key = (self._seed + stream * 0x9E3779B1) % 2**31
        return tf.stack([tf.constant(key, tf.int64), self._updates])

    @functools.cached_property
    def _step(self) -> Callable[[Nest, tf.Tensor], Metrics]:
        """The `tf.function` that makes all the updates of a call, and sums their metrics."""
        if self._strategy is None:
            return _compiled(functools.partial(_for_each_batch, _compiled(self._update)))
        # XLA cannot compile an all-reduce between logical devices, so it gets the parts around it.
        parts = tree.map_structure(_compiled, (self._prepare, self._phases()))
        update = tf.function(functools.partial(self._replicated_update, parts), autograph=False)
        return tf.function(functools.partial(_for_each_batch, update), autograph=False)

    def _update(self, batch: Nest, progress: tf.Tensor) -> Metrics:
        return self._run_phases(self._phases(), self._prepare(batch), progress, lambda found: found)

    def _replicated_update(self, parts: Any, batch: Nest, progress: tf.Tensor) -> Metrics:
        prepare, phases = parts

        def combined(found: Findings) -> Findings:
            (gradients, metrics), maxima = replicas.sum_and_maximum(found[:2], found.maxima)
            return Findings(gradients, metrics, maxima)

        def in_replica() -> Metrics:
            return self._run_phases(phases, replicas.own_share(prepare(batch)), progress, combined)

        assert self._strategy is not None
        return self._strategy.experimental_local_results(self._strategy.run(in_replica))[0]

    def _run_phases(
        self,
        phases: Sequence[Phase],
        rows: Nest,
        progress: tf.Tensor,
        combined: Callable[[Findings], Findings],
    ) -> Metrics:
        metrics: Metrics = {}
        for phase in phases:
            findings = combined(phase.forward(rows))
            metrics |= findings.metrics | phase.backward(findings, progress)
        self._updates.assign_add(1)
        return metrics


def _for_each_batch(update: Any, batches: Nest, progress: tf.Tensor) -> Metrics:
    """Sums what the `tf.function` `update` returns for each of `[updates, batch, ...]` batches."""

    def batch_at(index: tf.Tensor | int) -> Nest:
        return tree.map_structure(lambda values: values[index], batches)

    traced = update.get_concrete_function(batch_at(0), progress)

    def body(index: tf.Tensor, totals: Metrics) -> tuple[tf.Tensor, Metrics]:
        return index + 1, tree.map_structure(tf.add, totals, traced(batch_at(index), progress))

    count = tree.flatten(batches)[0].shape[0]
    zeros = tree.map_structure(lambda metric: tf.zeros(metric.shape), traced.structured_outputs)
    return tf.while_loop(lambda index, _: index < count, body, (0, zeros), parallel_iterations=1)[1]
