import numpy as np
import pytest
import tensorflow as tf

from covey.flat_function import FlatFunction
from covey.trainers.metrics import Average


@pytest.mark.parametrize("jit_compile", [True, False])
def test_nests_keep_their_places_whatever_the_order_of_their_keys(jit_compile):
    calls = tf.Variable(0.0)

    def function(parts, scale):
        calls.assign_add(1)
        return {"z": Average(parts["b"] - parts["a"], scale * calls), "none": (), "a": parts["b"]}

    one, two = np.float32([1, 2]), np.float32([10, 30])
    flat = FlatFunction.traced(function, ({"a": one, "b": two}, np.float32(0)), jit_compile)
    flat({"a": one, "b": two}, np.float32(1))
    found = flat({"b": tf.constant(two), "a": one}, np.float32(4))
    assert found["z"].total.tolist() == [9, 28] and found["z"].count == 8
    assert found["a"].tolist() == [10, 30] and found["none"] == ()
    assert found["a"].flags.writeable  # An executor writes into the memory that it gets.
