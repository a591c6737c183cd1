"""Fits a user's Sonnet module, which knows nothing of groups or time, into a mixer's place."""

import copy
from collections.abc import Callable
from typing import Any

import sonnet as snt
import tensorflow as tf

from covey.errors import UsageError
from covey.networks.critics.mixers import Choices, StateMixer
from covey.networks.custom import NetworkFactory, PerAgent
from covey.networks.layers import joined
from covey.networks.modes import Arguments
from covey.specs import TeamSpec

MixerSource = Callable[..., Any]  # A Sonnet module, or what makes one.

_FORM = "It maps utilities of [rows, agent] and a state of [rows, feature] to the team's [rows]."


class OwnMixer(StateMixer):
    """Holds a new module, or a copy of the given one, as a target needs weights of its own."""

    def __init__(self, spec: TeamSpec, factory: NetworkFactory | None, source: MixerSource) -> None:
        super().__init__(spec, factory)
        self._module = PerAgent([_new_module(source)])

    def _mix(self, state: tf.Tensor, choices: Choices, real: tf.Tensor) -> tf.Tensor:
        try:
            value = self._module(Arguments([joined(choices.utility)[:, :, None], state]), real)
        except TypeError as error:
            if "positional argument" not in str(error):
                raise
            raise UsageError(f"the mixer cannot be called with two arguments. {_FORM}") from error
        if value.shape[-1] != 1:
            raise UsageError(f"the mixer gives {value.shape[-1]} numbers for a row. {_FORM}")
        return value[..., 0]


def _new_module(source: MixerSource) -> snt.Module:
    if isinstance(source, tf.Module):
        return copy.deepcopy(source)
    try:
        module = source()
    except TypeError as error:
        raise UsageError(
            f"the mixer must be a Sonnet module, or make one without arguments ({error}). {_FORM}"
        ) from error
    if not isinstance(module, tf.Module) or not callable(module):
        raise UsageError(f"the mixer is a {type(module).__name__}, not a Sonnet module. {_FORM}")
    return module
