"""Calls a traced function without TensorFlow's checks, which take longer than a small network."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tree
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import ops

from covey.types import Nest

_CPU = "/job:localhost/replica:0/task:0/device:CPU:0"


@dataclasses.dataclass(frozen=True)
class FlatFunction:
    """Takes nests of arrays or tensors of just the shapes that it was traced for, and gives arrays.

    Attributes:
        function: the `tf.function`, which takes and returns the leaves of those nests.
    """

    function: Any
    _name: str
    _captured: list[tf.Tensor]
    _results: Nest
    _num_results: int
    _options: tuple[str, bytes]

    @classmethod
    def traced(
        cls, function: Callable[..., Nest], example: Nest, jit_compile: bool
    ) -> "FlatFunction":
        """Traces `function(*example)`."""
        arguments, results = _outline(example), []

        def flat(*tensors: tf.Tensor) -> list[tf.Tensor]:
            found = function(*tree.unflatten_as(arguments, tensors))
            results.append(_outline(found))
            return tree.flatten(found)

        specs = [tf.TensorSpec(x.shape, x.dtype) for x in tree.flatten(example)]
        whole = tf.function(flat, specs, jit_compile=jit_compile, autograph=False)
        graph = whole.get_concrete_function()
        options = "config_proto", context.context().config.SerializeToString()
        name, count = graph.name.decode(), len(graph.outputs)
        return cls(whole, name, graph.captured_inputs, results[0], count, options)

    def __call__(self, *arguments: Nest) -> Nest:
        inputs = [
            x if isinstance(x, ops.EagerTensor) else ops.EagerTensor(x, _CPU)
            for x in tree.flatten(arguments)
        ]
        results = execute.quick_execute(
            self._name, self._num_results, inputs + self._captured, self._options, context.context()
        )
        return tree.unflatten_as(self._results, [x.numpy() for x in results])


def _outline(nest: Nest) -> Nest:
    return tree.map_structure(lambda _: None, nest)
