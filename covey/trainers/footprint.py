"""Estimates the memory of an update from its traced graph, before XLA allocates any."""

import collections
import itertools

import tensorflow as tf

# XLA fuses most other operations, and keeps none of their results.
_PRODUCTS = "MatMul", "BatchMatMul", "Einsum", "Conv"
_BESIDE_THOSE = 1.5  # The measured ratio, for MLP, graph and attention critics of 0.1 to 9 GB.


def peak_bytes(graph: tf.Graph) -> float:
    """Goes by the factors and results of its products that live at once, or its largest tensor."""
    operations = graph.get_operations()
    place = {operation.name: index for index, operation in enumerate(operations)}
    products = [x for x in operations if x.type.startswith(_PRODUCTS)]
    held = {x.name: x for product in products for x in (*product.inputs, *product.outputs)}
    changes: collections.Counter[int] = collections.Counter()
    for tensor in held.values():
        made = place[tensor.op.name]
        changes[made] += _bytes(tensor)
        changes[1 + max((place[x.name] for x in tensor.consumers()), default=made)] -= _bytes(
            tensor
        )
    at_once = itertools.accumulate(changes[index] for index in sorted(changes))
    singly = (_bytes(tensor) for operation in operations for tensor in operation.outputs)
    return _BESIDE_THOSE * max(itertools.chain(at_once, singly), default=0)


def _bytes(tensor: tf.Tensor) -> int:
    return (tensor.shape.num_elements() or 0) * tensor.dtype.size if tensor.dtype.is_floating else 0
