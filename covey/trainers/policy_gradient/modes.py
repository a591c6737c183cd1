"""What an on-policy update does about a user's dropout and batch norms."""

from collections.abc import Callable

import sonnet as snt
import tensorflow as tf

from covey.networks.layers import variables_of
from covey.networks.modes import training
from covey.trainers import replicas


def valued_as(acting: tf.Tensor | None, outputs: tf.Tensor) -> tf.Tensor:
    """Gives `outputs` in training mode the values of any `acting` ones, of the same shape.

    Then the ratio starts at 1 despite dropout, which still shapes the gradient.
    """
    return outputs if acting is None else outputs + tf.stop_gradient(acting - outputs)


def renew_averages(module: snt.Module, call: Callable[[], object]) -> None:
    """Leaves the module's moving averages at the statistics of what `call` runs it on."""

    def renew() -> tuple[()]:
        with training(module, averages="renew"):
            call()
        return ()

    replicas.in_each(renew)
    if tf.distribute.has_strategy():  # Each replica had a dropout of its own. The first one acts.
        for variable in variables_of(module):
            if not variable.trainable:
                variable.assign(tf.identity(variable))
