"""Refuses a user's module whose actions would be random, or depend on the rest of the batch."""

import numpy as np
import tensorflow as tf
import tree

from covey.errors import UsageError
from covey.networks.custom import RowRunner
from covey.networks.layers import variables_of
from covey.types import Nest

_ROWS = 8
_REMEDY = (
    "Give its __call__ the argument is_training, and pass that on to dropout and batch norm in "
    "place of True: Covey sets it only in the passes that train the module."
)


def require_fit_to_act(runner: RowRunner, what: str) -> None:
    """Tries a built module on random rows, and leaves it as it was. `what` names it."""
    rng = np.random.default_rng(0)

    def rows(scale: float) -> Nest:
        return tree.map_structure(
            lambda x: rng.normal(scale - 1, scale, (_ROWS, *x.shape[1:])).astype("f4"),
            runner.example,
        )

    def outputs(*parts: Nest) -> np.ndarray:
        return runner(tree.map_structure(lambda *x: tf.concat(x, axis=0), *parts)).numpy()

    variables = variables_of(runner.module)
    values = [variable.numpy() for variable in variables]
    for variable, value in zip(variables, values, strict=True):
        if variable.trainable and not value.any():  # A layer of zeros would hide those before it.
            variable.assign(rng.normal(0, 0.1, value.shape).astype(value.dtype))
    own, others = rows(1), rows(1)
    first, again, elsewhere = outputs(own, others), outputs(own, others), outputs(rows(2), own)
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)

    if not _alike(first, again):
        raise UsageError(f"{what} gives other outputs each time for the same inputs. {_REMEDY}")
    if not _alike(first[:_ROWS], elsewhere[_ROWS:]):
        raise UsageError(
            f"{what} gives a row an output that depends on the other rows, which belong to other "
            f"agents and episodes. {_REMEDY} When that is False, use no test_local_stats, and no "
            "sum or mean over axis 0."
        )


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    rounding = 1e-4 * np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, rtol=0, atol=rounding, equal_nan=True)
