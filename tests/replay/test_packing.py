import numpy as np
import pytest
import tensorflow as tf
import tree

from covey.replay.adders import blank_rows
from covey.replay.packing import RowLayout
from covey.specs import ArraySpec, BoxAction, DiscreteAction, GroupSpec, TeamSpec

SEEING = {"image": ArraySpec((2, 2, 3), "uint8"), "parts": (ArraySpec(()), ArraySpec((0,)))}
MIXED_TEAM = TeamSpec(
    {
        "eye": GroupSpec(("eye_0", "eye_1"), SEEING, DiscreteAction((), (5,), (0,), masked=True)),
        "leg": GroupSpec(("leg_0",), ArraySpec((3,), "int32"), BoxAction((1,), (-1.0,), (1.0,))),
    },
    state=ArraySpec((4,)),
)
PLAIN_TEAM = TeamSpec({"leg": MIXED_TEAM.groups["leg"]})


def random_rows(example, count):
    rng = np.random.default_rng(0)

    def like(array):
        # Random bits include NaNs, and integers that a float32 could not hold.
        bits = rng.integers(2 if array.dtype == bool else 256, size=count * array.nbytes)
        return bits.astype(np.uint8).view(array.dtype).reshape(count, *array.shape[1:])

    return tree.map_structure(like, example)


def bits(nest):
    return tree.map_structure(lambda a: (a.dtype, a.shape, a.tobytes()), nest)


def test_a_row_is_one_matrix_per_dtype():
    rows = {
        "a": np.float32([[1, 2], [3, 4]]),
        "b": {"c": np.int32([5, 6])},
        "d": np.float32([7, 8]),
    }
    layout = RowLayout(rows)
    assert [matrix.tolist() for matrix in layout.pack(rows)] == [[[1, 2, 7], [3, 4, 8]], [[5], [6]]]
    assert layout.names == ["a", "b/c", "d"]
    assert layout.row_bytes == 16


@pytest.mark.parametrize("team", [MIXED_TEAM, PLAIN_TEAM], ids=["mixed", "plain"])
@pytest.mark.parametrize("count", [0, 1, 6])
def test_rows_come_back_bit_for_bit(team, count):
    example = blank_rows(team, time=3, extras={"memory": np.zeros((1, 2), np.float64)})
    layout, rows = RowLayout(example), random_rows(example, count)
    packed = layout.pack(rows)
    unpacked = layout.unpack(tuple(map(tf.constant, packed)))
    assert bits(tree.map_structure(np.asarray, unpacked)) == bits(rows)
    named = layout.named(packed)
    assert bits(named["view/present/leg"]) == bits(rows.view.present["leg"])
    assert bits(layout.pack_named(dict(reversed(named.items())))) == bits(packed)


def test_unpacking_keeps_any_leading_axes():
    example = blank_rows(MIXED_TEAM, time=1)
    layout, rows = RowLayout(example), random_rows(example, 6)
    unpacked = layout.unpack(tuple(tf.reshape(m, [2, 3, -1]) for m in layout.pack(rows)))
    expected = tree.map_structure(lambda array: array.reshape(2, 3, *array.shape[1:]), rows)
    assert bits(tree.map_structure(np.asarray, unpacked)) == bits(expected)
