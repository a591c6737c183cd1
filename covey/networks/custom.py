"""Fits a user's own Sonnet modules, which know nothing of agents or time, into a network."""

from collections.abc import Callable, Sequence

import sonnet as snt
import tensorflow as tf
import tree

from covey.errors import UsageError
from covey.networks.layers import flatten
from covey.types import Nest

# Takes a role and a group's name. Returns a new module, or None for Covey's own.
NetworkFactory = Callable[[str, str], snt.Module | None]


class PerAgent(snt.Module):
    """Runs one module on every agent, or each of several on its own agent."""

    def __init__(self, modules: Sequence[snt.Module]) -> None:
        super().__init__(name="per_agent")
        self.modules = list(modules)

    def __call__(self, inputs: Nest) -> tf.Tensor:
        """Maps a nest of `[batch, time, agent, ...]` to `[batch, time, agent, feature]`."""
        if len(self.modules) == 1:
            return _apply(self.modules[0], inputs)
        outputs = [
            _apply(module, tree.map_structure(lambda x, i=i: x[:, :, i : i + 1], inputs))
            for i, module in enumerate(self.modules)
        ]
        return tf.concat(outputs, axis=2)


def custom_network(
    factory: NetworkFactory | None, role: str, group: str, copies: int
) -> PerAgent | None:
    """Returns the user's network for a role, if they have one."""
    if factory is None or (module := factory(role, group)) is None:
        return None
    if not isinstance(module, tf.Module):
        raise UsageError(
            f"network_factory({role!r}, {group!r}) returned a {type(module).__name__}. "
            "It must return a Sonnet module or None."
        )
    return PerAgent([module, *(factory(role, group) for _ in range(copies - 1))])


def _apply(module: snt.Module, inputs: Nest) -> tf.Tensor:
    time, agents = tree.flatten(inputs)[0].shape[1:3]
    rows = tree.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[3:]]), inputs)
    outputs = flatten(module(rows), keep=1)
    return tf.reshape(outputs, [-1, time, agents, outputs.shape[-1]])
