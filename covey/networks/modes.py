"""Tells a user's modules whether they are being trained: Sonnet's `is_training`."""

import contextlib
import contextvars
import inspect
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import sonnet as snt
import tensorflow as tf

from covey.errors import UsageError
from covey.networks.layers import modules_in
from covey.types import Nest

_SONNET_KEYWORD, _KERAS_KEYWORD = "is_training", "training"
_MODAL_LAYERS = snt.Dropout, snt.BaseBatchNorm


# What a pass in training mode does to moving averages. To renew them is to forget earlier batches.
Averages = Literal["move", "keep", "renew"]


class Pass(NamedTuple):
    """`trained` holds the ids of the modules that are being trained."""

    trained: frozenset[int] = frozenset()
    averages: Averages = "keep"


_PASS = contextvars.ContextVar("pass", default=Pass())  # noqa: B039 - it is immutable.
current_pass = _PASS.get


@contextlib.contextmanager
def training(*modules: snt.Module | None, averages: Averages = "move") -> Iterator[None]:
    """Inside, the user's networks within `modules` get `is_training=True`, and no others do."""
    token = _PASS.set(Pass(frozenset(map(id, modules_in(*modules))), averages))
    try:
        yield
    finally:
        _PASS.reset(token)


class Arguments(tuple[tf.Tensor, ...]):
    """Inputs that a module takes one by one, and not as a nest."""


class Caller:
    """Calls a module or a function with the mode, under whatever name it takes that, if any."""

    def __init__(self, layer: Callable[..., Any]) -> None:
        self._layer: Any = layer
        self._keyword, self._called = None, False
        self._parts: list[Caller] | None = None
        if type(layer).__call__ is snt.Sequential.__call__:
            # It would pass the mode to its first layer alone.
            self._parts = [Caller(part) for part in vars(layer)["_layers"]]
        else:
            self._keyword = _keyword_of(layer)

    @property
    def takes_mode(self) -> bool:
        """Is certain after the first call."""
        return bool(self._keyword) or any(part.takes_mode for part in self._parts or ())

    def __call__(self, inputs: Nest, is_training: bool) -> Nest:
        """Takes a nest of `[rows, ...]`."""
        if self._parts is not None:
            with self._layer.name_scope:
                for part in self._parts:
                    inputs = part(inputs, is_training)
            return inputs
        first, self._called = not self._called, True
        arguments = inputs if isinstance(inputs, Arguments) else [inputs]
        try:
            return self._layer(*arguments, **{self._keyword: is_training} if self._keyword else {})
        except (TypeError, ValueError) as error:
            if not first or (self._keyword or _SONNET_KEYWORD) not in str(error):
                raise
            # `snt.nets.MLP` without dropout refuses the argument, as may what `**kwargs` reach.
            layers = modules_in(self._layer)
            if self._keyword and not any(isinstance(x, _MODAL_LAYERS) for x in layers):
                self._keyword, self._called = None, False
                return self(inputs, is_training)
            raise UsageError(
                f"the network {type(self._layer).__name__} does not pass is_training to the layers "
                f"that need it, and only to those ({str(error).strip().splitlines()[-1].strip()}). "
                "Give its __call__ the argument is_training, and hand that to each dropout and "
                "batch norm. An snt.Sequential inside it would hand it to its first layer alone."
            ) from error


def _keyword_of(layer: Callable[..., Any]) -> str | None:
    if isinstance(layer, tf.keras.layers.Layer):
        named = _SONNET_KEYWORD in inspect.signature(layer.call).parameters
        return _SONNET_KEYWORD if named else _KERAS_KEYWORD  # Keras takes that for any layer.
    is_module = isinstance(layer, tf.Module)
    parameters = inspect.signature(_as_written(layer) if is_module else layer).parameters
    for keyword in (_SONNET_KEYWORD, _KERAS_KEYWORD):
        if keyword in parameters:
            return keyword
    takes_any = any(x.kind is x.VAR_KEYWORD for x in parameters.values())
    return _SONNET_KEYWORD if is_module and takes_any else None


def _as_written(module: Any) -> Callable[..., Any]:
    """Sonnet wraps each method for its name scope, and the wrapper hides the signature."""
    method = type(module).__call__
    method = getattr(method, "python_function", method)  # Of a `tf.function`.
    if inspect.isfunction(method) and method.__name__ == "_decorate_unbound_method":
        return inspect.getclosurevars(method).nonlocals["f"]
    return method
