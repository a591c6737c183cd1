"""Rewrites the operations that TFLite's builtin ones do not cover.

Many of those take four axes at most, where a team's images have six, as has its attention.
A rule leaves an operation alone unless the batch is its only axis of unknown length.
"""

import itertools
import math
import re

import numpy as np
import tensorflow as tf

from covey.exporting.graphs import Rule, same_op

_MOST_AXES = 4
_BROADCASTING = """
    Add AddV2 Div Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual LogicalAnd LogicalOr
    Maximum Minimum Mul NotEqual Pow RealDiv SelectV2 SquaredDifference Sub
"""


def _broadcast_over_fewer_axes(op: tf.Operation, inputs: list[tf.Tensor]) -> tf.Tensor | None:
    """Joins the neighbouring axes along which the same inputs are repeated."""
    if not all(map(_is_known, inputs)) or (rank := max(x.shape.rank for x in inputs)) <= _MOST_AXES:
        return None
    shapes = np.array([[1] * (rank - x.shape.rank) + _lengths(x) for x in inputs])
    whole = np.where((shapes == -1).any(axis=0), -1, shapes.max(axis=0))
    runs = itertools.groupby(np.flatnonzero(whole != 1), lambda axis: [*(shapes[:, axis] == 1)])
    joined = [[*axes] for _, axes in runs]
    fewer = [
        tf.reshape(x, [max(int(shape[axes].prod()), -1) for axes in joined])
        for x, shape in zip(inputs, shapes, strict=True)
    ]
    return tf.reshape(same_op(op, fewer)[0], whole.tolist())


def _slice_axis_by_axis(op: tf.Operation, inputs: list[tf.Tensor]) -> tf.Tensor | None:
    """TFLite's own slices neither add axes nor take many."""
    values, limits = inputs[0], [tf.get_static_value(x) for x in inputs[1:]]
    if not _is_known(values) or any(x is None for x in limits):
        return None
    if values.shape.rank <= _MOST_AXES and not op.get_attr("new_axis_mask"):
        return None
    slices, shape = _slices(op, values.shape.rank, *limits), _lengths(values)
    result = same_op(op, inputs)[0]
    if not _is_known(result) or (shape[:1] == [-1] and slices[0] != slice(None, None, 1)):
        return None
    for axis, part in enumerate(slices):
        if shape[axis] != -1 and (kept := range(shape[axis])[part]) != range(shape[axis]):
            values = tf.reshape(values, [-1, shape[axis], math.prod(shape[axis + 1 :])])[:, part]
            shape[axis] = len(kept)
    return tf.reshape(values, _lengths(result))


def _slices(
    op: tf.Operation, rank: int, begin: np.ndarray, end: np.ndarray, strides: np.ndarray
) -> list[slice]:
    """Returns what a StridedSlice keeps of each axis of its input."""

    def marked(kind: str, place: int) -> bool:
        return bool(op.get_attr(f"{kind}_mask") >> place & 1)

    slices: list[slice] = []
    ellipsis = None
    for place, (start, stop, step) in enumerate(np.transpose([begin, end, strides]).tolist()):
        if marked("ellipsis", place):
            ellipsis = len(slices)
        elif marked("shrink_axis", place):
            slices.append(slice(start, start + 1 or None, 1))
        elif not marked("new_axis", place):
            first = None if marked("begin", place) else start
            slices.append(slice(first, None if marked("end", place) else stop, step))
    at = len(slices) if ellipsis is None else ellipsis
    return [*slices[:at], *[slice(None, None, 1)] * (rank - len(slices)), *slices[at:]]


def _einsum_as_one_product(op: tf.Operation, inputs: list[tf.Tensor]) -> tf.Tensor | None:
    """Takes two tensors, each of whose axes is in the other or in the result."""
    equation = re.fullmatch(r"(\w+),(\w+)->(\w+)", op.get_attr("equation").decode())
    if not (equation and all(map(_is_known, inputs))):
        return None
    left, right, result = equation.groups()
    if max(len(left), len(right)) <= _MOST_AXES or ({*left} ^ {*right}) - {*result}:
        return None
    length = dict(zip(left + right, _lengths(inputs[0]) + _lengths(inputs[1]), strict=True))
    both = [x for x in result if x in left and x in right]
    rows, columns = ([x for x in result if x not in other] for other in (right, left))
    summed = [x for x in left if x not in result]

    def matrices(values: tf.Tensor, axes: str, *joined: list[str]) -> tf.Tensor:
        values = tf.transpose(values, [axes.index(x) for each in joined for x in each])
        return tf.reshape(values, [max(math.prod(length[x] for x in each), -1) for each in joined])

    product = matrices(inputs[0], left, both, rows, summed) @ matrices(
        inputs[1], right, both, summed, columns
    )
    axes = both + rows + columns
    product = tf.reshape(product, [length[x] for x in axes])
    return tf.transpose(product, [*map(axes.index, result)])


def _softplus(_: tf.Operation, inputs: list[tf.Tensor]) -> tf.Tensor:
    """The converter's log(1 + exp(x)) overflows at 89, which an action may well pass."""
    return tf.nn.relu(inputs[0]) - tf.math.log(tf.sigmoid(tf.abs(inputs[0])))


def _is_known(values: tf.Tensor) -> bool:
    return values.shape.rank is not None and all(values.shape.as_list()[1:])


def _lengths(values: tf.Tensor) -> list[int]:
    return [-1 if length is None else length for length in values.shape]


RULES: dict[str, Rule] = {
    **dict.fromkeys(_BROADCASTING.split(), _broadcast_over_fewer_axes),
    "Einsum": _einsum_as_one_product,
    "Softplus": _softplus,
    "StridedSlice": _slice_axis_by_axis,
}
