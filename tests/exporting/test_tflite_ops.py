"""Each rewritten operation gives what TensorFlow's own does, through TFLite's builtin ones."""

import numpy as np
import tensorflow as tf

from covey.exporting import tflite_files
from covey.exporting.graphs import FrozenGraph

SHAPE = 1, 3, 4, 2, 5
RAMP = np.arange(5, dtype="f4")

OPERATIONS = {
    "new_axes": lambda x: x[:, None, :, :, None],
    "ellipsis": lambda x: x[..., 1:4, None],
    "shrunk": lambda x: x[:, 0, -1, 1:, ..., -2],
    "strides": lambda x: x[:, :, ::-1, 1::2, :, 3:0:-2],
    "scalar": lambda x: tf.where(x > 0.5, 2.0, x),
    "by_channel": lambda x: (x - RAMP) / (RAMP + 1),
    "by_agent": lambda x: tf.where(x[:, :, :, :1, :1, :1] > 0, x, 0.0),
    "pairs": lambda x: x[:, :, :, None, 0] * x[:, :, None, :, 1],
    "einsum": lambda x: tf.einsum("bqxhf,bkxhf->bxqkh", x[:, 0], x[:, 0, 1:]),
    "softplus": lambda x: tf.nn.softplus(200 * x),
}


def test_they_agree_at_any_batch_size():
    @tf.function(input_signature=[tf.TensorSpec((None, *SHAPE), name="x")], autograph=False)
    def function(x):
        return {name: operation(x) for name, operation in OPERATIONS.items()}

    run = tflite_files.load(tflite_files.convert(FrozenGraph(function), {}))
    for batch in (1, 3):
        x = np.random.default_rng(batch).normal(size=(batch, *SHAPE)).astype("f4")
        found = run({"x": x})
        for name, expected in function(x).items():
            assert found[name].shape == expected.shape, name
            np.testing.assert_allclose(found[name], expected, 1e-5, 1e-5, err_msg=name)
