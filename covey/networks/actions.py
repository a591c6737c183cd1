"""Between actions and the vectors that networks read."""

import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from covey.specs import ActionSpec, BoxAction, TeamSpec
from covey.types import ByGroup


def one_hot(chosen: tf.Tensor, choices: Sequence[int]) -> tf.Tensor:
    """Maps int `[..., len(choices)]` to `[..., sum(choices)]`. A negative one gives zeros."""
    parts = [tf.one_hot(chosen[..., index], count) for index, count in enumerate(choices)]
    return tf.concat(parts, axis=-1)


def split_action(spec: ActionSpec, action: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the numbers and the int32 choices of `[..., n]` actions. One may be empty."""
    numbers = spec.box.size if spec.box else 0
    return action[..., :numbers], tf.cast(action[..., numbers:], tf.int32)


def squashed(outputs: tf.Tensor, box: BoxAction | None) -> tf.Tensor:
    """Brings `[..., size]` outputs inside the bounds, which without a `box` are -1 and 1."""
    return _by_bounds(box, outputs, tf.identity, tf.nn.softplus, tf.tanh)


def log_slope(outputs: tf.Tensor, box: BoxAction | None) -> tf.Tensor:
    """Returns the logarithm of the derivative of `squashed`, `[..., size]` as its `outputs`."""

    def of_tanh(u: tf.Tensor) -> tf.Tensor:  # It stays finite where the tanh rounds to ±1.
        return 2 * (math.log(2) - u - tf.nn.softplus(-2 * u))

    return _by_bounds(box, outputs, tf.zeros_like, tf.math.log_sigmoid, of_tanh)


def saturation(outputs: tf.Tensor, box: BoxAction | None) -> tf.Tensor:
    """Returns how far `[..., size]` outputs go to where `squashed` is flat, in that shape."""
    return _by_bounds(box, outputs, tf.zeros_like, lambda u: tf.nn.relu(-u), tf.abs)


def _by_bounds(
    box: BoxAction | None, values: tf.Tensor, *functions: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """Maps each element of `[..., size]` by the function for no bound, for one or for two."""
    if box is None or box.bounded:
        return functions[2](values)
    free, half, both = (function(values) for function in functions)
    return tf.where(box.bounds == 2, both, tf.where(box.bounds == 1, half, free))


def as_vector(spec: ActionSpec, action: tf.Tensor) -> tf.Tensor:
    """Returns float32 `[..., spec.size]` for `[..., n]` actions. Choices become one-hot."""
    if not spec.discrete:
        return action
    numbers, chosen = split_action(spec, action)
    vector = one_hot(chosen, spec.discrete.choices)
    return tf.concat([numbers, vector], axis=-1) if spec.box else vector


def as_vectors(spec: TeamSpec, actions: ByGroup) -> ByGroup:
    """Returns `[..., agent, action.size]` for each group's `[..., agent, n]` actions."""
    return {name: as_vector(group.action, actions[name]) for name, group in spec.groups.items()}
