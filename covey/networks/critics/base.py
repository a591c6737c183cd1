"""What every critic reads, and how it comes by its variables."""

import math
from typing import NamedTuple

import sonnet as snt
import tensorflow as tf
import tree

from covey.networks.policy import DecentralisedPolicy
from covey.types import ByGroup, Nest, View


class CriticInputs(NamedTuple):
    """All that critics know but the actions.

    Attributes:
        features: `[batch, time, agent, feature]`, zero for an absent agent.
        present: bool `[batch, time, agent]`.
        state: the scaled global state, `[batch, time, 1, ...]`, or `()`.
        clock: from `clock_of`, for a critic of the state alone. Features end with it.
    """

    features: ByGroup
    present: ByGroup
    state: Nest = ()
    clock: Nest = ()


class Critic(snt.Module):
    """A call takes `CriticInputs`, and each group's `[batch, time, agent, action.size]` actions."""

    def prepared(self, inputs: CriticInputs, view: View, policy_memory: ByGroup) -> CriticInputs:
        """Does any work that no action affects, which several calls can then share.

        Args:
            inputs: `[batch, time, ...]`.
            view: what they were made from.
            policy_memory: `[batch, agent, width]` from before the first step, if there is any.
        """
        return inputs

    def build(
        self, policy: DecentralisedPolicy, view: View, inputs: CriticInputs, actions: ByGroup
    ) -> None:
        """Creates the variables, which Sonnet does on the first call. Tensors are `[1, 1, ...]`."""
        self(inputs, actions)


def anybody(flags: ByGroup) -> tf.Tensor:
    """Returns bool `[batch, time]`: whether any agent's `[batch, time, agent]` flag is set."""
    return tf.reduce_any(tf.concat(list(flags.values()), axis=2), axis=2)


def clock_of(view: View) -> Nest:
    """Returns a `[batch, time]` view's standardised time left, `[batch, time, 1, 1]`, or `()`."""
    return tree.map_structure(lambda x: math.sqrt(12) * (x[..., None, None] - 0.5), view.time_left)


def with_clock(values: tf.Tensor, clock: Nest) -> tf.Tensor:
    """Appends what `clock_of` returns, if anything, to `[batch, time, agent, feature]` values."""
    clocks = [tf.repeat(x, values.shape[2], axis=2) for x in tree.flatten(clock)]
    return tf.concat([values, *clocks], axis=-1)
