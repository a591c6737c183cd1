"""Fits a user's own Sonnet modules, which know nothing of agents or time, into a network."""

import contextlib
from collections.abc import Callable, Sequence

import sonnet as snt
import tensorflow as tf
import tree

from covey.errors import UsageError
from covey.networks.batch_norms import forgetting, start_variances_at_one
from covey.networks.draws import drawing_from
from covey.networks.layers import flatten, modules_in, variables_of
from covey.networks.modes import Averages, Caller, current_pass
from covey.types import Nest

# Takes a role and a group's name. Returns a new module, or None for Covey's own.
NetworkFactory = Callable[[str, str], snt.Module | None]


class PerAgent(snt.Module):
    """Runs one module on every agent, or each of several on its own agent.

    Attributes:
        runners: one for each of the `modules`.
    """

    def __init__(self, modules: Sequence[snt.Module]) -> None:
        super().__init__(name="per_agent")
        self.modules = list(modules)
        self.runners = [RowRunner(module) for module in modules]

    def __call__(self, inputs: Nest, real: tf.Tensor | None = None) -> tf.Tensor:
        """Maps a nest of `[batch, time, agent, ...]` to `[batch, time, agent, feature]`.

        Where the bool `[batch, time, agent]` `real` is false, the output means nothing.
        """
        if real is None:
            real = tf.ones(tf.shape(tree.flatten(inputs)[0])[:3], tf.bool)
        if len(self.runners) == 1:
            return self._apply(self.runners[0], inputs, real)
        outputs = [
            self._apply(
                runner, *tree.map_structure(lambda x, i=i: x[:, :, i : i + 1], (inputs, real))
            )
            for i, runner in enumerate(self.runners)
        ]
        return tf.concat(outputs, axis=2)

    def _apply(self, runner: "RowRunner", inputs: Nest, real: tf.Tensor) -> tf.Tensor:
        time, agents = tree.flatten(inputs)[0].shape[1:3]
        rows = tree.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[3:]]), inputs)
        if runner.takes_mode and id(self) in current_pass().trained:
            outputs = runner.train(rows, tf.reshape(real, [-1]), current_pass().averages)
        else:
            outputs = runner(rows)
        return tf.reshape(outputs, [-1, time, agents, outputs.shape[-1]])


class RowRunner:
    """Maps a nest of `[rows, ...]` to `[rows, feature]` with one module.

    Attributes:
        module: the user's.
        example: the rows of its first call, which makes its variables.
    """

    def __init__(self, module: snt.Module) -> None:
        self.module = module
        self.example: Nest = None
        self._call = Caller(module)

    @property
    def takes_mode(self) -> bool:
        return self._call.takes_mode

    def __call__(self, rows: Nest) -> tf.Tensor:
        """Runs it as when acting."""
        outputs = flatten(self._call(rows, False), keep=1)
        if self.example is None:
            self.example = rows
            if self.takes_mode:
                start_variances_at_one(self.module)
        return outputs

    def train(self, rows: Nest, real: tf.Tensor, averages: Averages) -> tf.Tensor:
        """Runs it in training mode on the rows where the bool `[rows]` `real` is true.

        XLA's shapes are fixed, so real rows take the places of the others, in turn.
        """
        count = tf.reduce_sum(tf.cast(real, tf.int32))
        turn = tf.cumsum(tf.cast(~real, tf.int32), exclusive=True) % tf.maximum(count, 1)
        real_first = tf.argsort(tf.cast(~real, tf.int32), stable=True)
        picks = tf.where(real, tf.range(tf.size(real)), tf.gather(real_first, turn))
        untrained = [variable for variable in variables_of(self.module) if not variable.trainable]
        before = [tf.identity(variable) for variable in untrained]
        with (
            forgetting(self.module) if averages == "renew" else contextlib.nullcontext(),
            drawing_from([rows, variables_of(self.module)]),
        ):
            outputs = self._call(tree.map_structure(lambda x: tf.gather(x, picks), rows), True)
        for variable, value in zip(untrained, before, strict=True):
            variable.assign(tf.where((averages != "keep") & (count > 0), variable, value))
        return flatten(outputs, keep=1)


def custom_network(
    factory: NetworkFactory | None, role: str, group: str, parameter_sets: int
) -> PerAgent | None:
    """Returns the user's network for a role, if they have one."""
    if factory is None or (first := factory(role, group)) is None:
        return None
    modules = [first, *(factory(role, group) for _ in range(parameter_sets - 1))]
    for module in modules:
        if not isinstance(module, tf.Module) or not callable(module):
            raise UsageError(
                f"network_factory({role!r}, {group!r}) returned a {type(module).__name__}. "
                "It must return a Sonnet module or None."
            )
    return PerAgent(modules)


def runners_in(*modules: snt.Module | None) -> list[RowRunner]:
    return [x for part in modules_in(*modules) if isinstance(part, PerAgent) for x in part.runners]


def has_modes(module: snt.Module) -> bool:
    """Returns whether it may give other outputs in training than when it acts."""
    return any(runner.takes_mode for runner in runners_in(module))
