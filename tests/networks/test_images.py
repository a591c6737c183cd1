import numpy as np
import pytest
import tensorflow as tf

from covey.networks.images import ImageEncoder
from covey.specs import ArraySpec


@pytest.mark.parametrize(
    ("shape", "dtype", "axis"),
    [
        ((7, 7, 3), "float32", 2),
        ((4, 84, 84), "uint8", 0),
        ((210, 160, 3), "uint8", 2),
        ((28, 28), "uint8", 2),
        ((28, 28), "float32", None),
        ((3, 3, 2), "uint8", None),
    ],
)
def test_what_counts_as_an_image(shape, dtype, axis):
    assert ArraySpec(shape, dtype).channel_axis == axis


def test_channels_may_come_first_or_last_and_other_parts_pass():
    first, last = (
        ImageEncoder((ArraySpec(x), ArraySpec((2,)))) for x in [(3, 12, 12), (12, 12, 3)]
    )
    image = np.random.default_rng(0).normal(size=(2, 12, 12, 3)).astype(np.float32)
    rest = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    expected, turned = last((image, rest)).numpy(), image.transpose(0, 3, 1, 2)
    first((turned, rest))
    for own, other in zip(first.variables, last.variables, strict=True):
        own.assign(other)
    np.testing.assert_allclose(first((turned, rest)), expected, atol=1e-5)
    assert expected.shape == (2, 66) and expected[:, 64:].tolist() == [[1, 2], [3, 4]]
