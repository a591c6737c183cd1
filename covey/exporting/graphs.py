"""A snapshot's function as one graph with its weights inside, and copies of that graph."""

import graphlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

# TensorFlow has no public way to do either. Its own converter, and tf2onnx, use these.
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.framework.function_def_to_graph import function_def_to_graph

# Takes an operation and its new inputs. Returns its one output, or None to leave it as it is.
Rule = Callable[[tf.Operation, list[tf.Tensor]], tf.Tensor | None]


class FrozenGraph:
    """Has no variables, and no calls but those of loops and branches.

    Attributes:
        function: computes it.
        inputs: its tensors, by name.
        outputs: likewise.
    """

    def __init__(self, function: Any) -> None:
        """Takes what `Signature.function` returns."""
        function = function.get_concrete_function()
        self.function = convert_variables_to_constants_v2(
            function, lower_control_flow=False, aggressive_inlining=True
        )
        names = [x.name for x in function.structured_input_signature[0]]
        self.inputs = dict(zip(names, self.function.inputs, strict=True))
        names = sorted(function.structured_outputs)
        self.outputs = dict(zip(names, self.function.outputs, strict=True))

    def rewritten(self, rules: Mapping[str, Rule]) -> Any:
        """Returns a concrete function that computes the same, with `rules` by type of operation."""

        def copy(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
            found = _copied([*self.inputs.values()], [*self.outputs.values()], tensors, rules)
            return dict(zip(self.outputs, found, strict=True))

        specs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in self.inputs.items()]
        return tf.function(copy, input_signature=specs, autograph=False).get_concrete_function()


def ancestors(
    tensors: Sequence[tf.Tensor], stop_at: Callable[[tf.Operation], bool]
) -> list[tf.Operation]:
    """Returns the operations that `tensors` come from, each after those that it reads."""
    reads: dict[tf.Operation, list[tf.Operation]] = {}
    waiting = [x.op for x in tensors]
    while waiting:
        if (op := waiting.pop()) not in reads:
            reads[op] = [] if stop_at(op) else [x.op for x in op.inputs]
            waiting += reads[op]
    return [*graphlib.TopologicalSorter(reads).static_order()]


def same_op(op: tf.Operation, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Returns the outputs of an operation like `op` on other `inputs`, in the current graph."""
    attributes = {name: x for name, x in op.node_def.attr.items() if not name.startswith("_")}
    graph = tf.compat.v1.get_default_graph()
    return [*graph.create_op(op.type, [*inputs], attrs=attributes).outputs]


def _copied(
    inputs: Sequence[tf.Tensor],
    outputs: Sequence[tf.Tensor],
    new_inputs: Sequence[tf.Tensor],
    rules: Mapping[str, Rule],
) -> list[tf.Tensor]:
    """Returns what `outputs` are in the current graph, if `new_inputs` stand for `inputs`."""
    copies = {old.op: [new] for old, new in zip(inputs, new_inputs, strict=True)}
    for op in ancestors(outputs, copies.__contains__):
        if op not in copies:
            copies[op] = _copied_op(op, [copies[x.op][x.value_index] for x in op.inputs], rules)
    return [copies[x.op][x.value_index] for x in outputs]


def _copied_op(
    op: tf.Operation, inputs: list[tf.Tensor], rules: Mapping[str, Rule]
) -> list[tf.Tensor]:
    def part(attribute: str) -> Callable[..., list[tf.Tensor]]:
        functions = op.graph.as_graph_def().library.function
        (definition,) = (x for x in functions if x.signature.name == op.get_attr(attribute).name)
        with op.graph.as_default():  # There it finds the functions that it calls.
            graph = function_def_to_graph(definition)
        return lambda *tensors: _copied(graph.inputs, graph.outputs, tensors, rules)

    if op.type in ("While", "StatelessWhile"):
        goes_on, body = part("cond"), part("body")
        return tf.while_loop(lambda *x: goes_on(*x)[0], body, inputs)
    if op.type in ("If", "StatelessIf"):
        then, otherwise = part("then_branch"), part("else_branch")
        branches = lambda: then(*inputs[1:]), lambda: otherwise(*inputs[1:])
        return tf.nest.flatten(tf.cond(inputs[0], *branches))
    if op.type in rules and (output := rules[op.type](op, inputs)) is not None:
        return [output]
    return same_op(op, inputs)
