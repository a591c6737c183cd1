import numpy as np
import pytest
import tensorflow as tf

from covey.networks import images
from covey.networks.images import ImageEncoder
from covey.networks.policy import DecentralisedPolicy
from covey.runs.migrations.weights import migrated
from covey.specs import ArraySpec, DiscreteAction, GroupSpec, TeamSpec
from covey.trainers.variables import assign_all, by_name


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


@pytest.mark.parametrize(
    ("shape", "features"),
    [
        ((6, 7, 2), 3 * 4 * 48 + 6 * 7 * 2),  # Connect four.
        ((3, 8, 8), 5 * 5 * 48 + 8 * 8 * 3),  # Othello.
        ((8, 8, 111), 5 * 5 * 48 + 8 * 8 * 16),  # Chess, whose planes are mixed down.
        ((25, 25, 2), 22 * 22 * 48 + 25 * 25 * 2),
        ((26, 26, 2), 64),  # Too large for a board.
    ],
)
def test_a_board_gives_a_pattern_for_every_place_and_its_own_cells(shape, features):
    encoder = ImageEncoder(ArraySpec(shape), boards=True)
    assert encoder(tf.ones([2, *shape])).shape == (2, features)


def test_a_stone_shows_in_its_own_cell_and_only_in_the_patterns_that_cover_it():
    board = np.zeros((1, 6, 7, 2), np.float32)
    board[0, 5, 1, 0] = 1
    features = ImageEncoder(ArraySpec((6, 7, 2)), boards=True)(board).numpy()
    patterns, cells = np.split(features[0], [3 * 4 * 48])
    assert np.argwhere(patterns.reshape(3, 4, 48).any(axis=-1)).tolist() == [[2, 0], [2, 1]]
    assert cells.tolist() == board.ravel().tolist()


def sizes(count):
    """The sizes at which the layers change, well-known ones, and some drawn at random."""
    drawn = np.random.default_rng(0).integers(5, 100, (count, 2)).tolist()
    return [(5, 6), (8, 9), (9, 9), (21, 21), (36, 37), (37, 38), (84, 84), (210, 160), *drawn]


def images_of(height, width):
    return [(height, width, 3), (height, width), (2, height, width)][(height + width) % 3]


@pytest.mark.parametrize("count", [4, pytest.param(150, marks=pytest.mark.full)])
def test_every_pixel_reaches_the_features(count):
    for shape in (images_of(*size) for size in sizes(count)):
        encoder, image = ImageEncoder(ArraySpec(shape, "uint8")), tf.ones([1, *shape])
        encoder(image)
        for variable in encoder.variables:
            if "conv" in variable.name:  # So that no unit is off by chance.
                variable.assign(tf.abs(variable))
        with tf.GradientTape() as tape:
            tape.watch(image)
            features = encoder(image)
        slopes = tape.gradient(features, image).numpy().reshape(shape)
        channels = ArraySpec(shape, "uint8").channel_axis if len(shape) == 3 else ()
        assert slopes.any(axis=channels).all(), shape


def without_the_edges(layer, image):
    layer._initialise(image.shape[-1])
    return tf.nn.conv2d(image, layer.w, layer._stride, "VALID") + layer.b


@pytest.mark.parametrize("shape", [(9, 9, 3), (4, 84, 84), (21, 45), (7, 7, 3), (210, 160, 3)])
def test_weights_of_format_1_give_the_features_that_they_gave(shape, monkeypatch):
    specs = {"depth": ArraySpec((2,)), "pixels": ArraySpec(shape, "uint8")}
    team = TeamSpec({"red": GroupSpec(("a", "b"), specs, DiscreteAction((), (2,), (0,)))})
    rng = np.random.default_rng(0)
    seen = {
        x: tf.constant(rng.normal(size=(3, 1, 2, *s.shape)), "float32") for x, s in specs.items()
    }

    def new_policy():
        return DecentralisedPolicy(team, layers=(4,), shared_weights=False)

    with monkeypatch.context() as patch:
        patch.setattr(images._Convolution, "__call__", without_the_edges)
        old = new_policy()
        expected = old.groups["red"].encoder(seen)
    stored = {name: x.numpy() for name, x in by_name("best", old.variables).items()}
    new = new_policy()
    assign_all(by_name("best", new.variables), migrated(stored, 1, team))
    np.testing.assert_allclose(new.groups["red"].encoder(seen), expected, atol=1e-5)


@pytest.mark.parametrize(("kernel", "stride"), [(8, 4), (4, 2), (3, 1)])
def test_a_convolution_is_tensorflows_own_on_an_image_that_is_extended(kernel, stride):
    image = np.random.default_rng(0).normal(size=(2, 13, 18, 3)).astype(np.float32)
    layer = images._Convolution(5, kernel, stride, "conv")
    layer(image)
    layer.b.assign(np.arange(5, dtype=np.float32))
    extended = np.pad(image, [(0, 0), (0, -13 % stride), (0, -18 % stride), (0, 0)])
    expected = tf.nn.conv2d(extended, layer.w, stride, "VALID") + layer.b
    np.testing.assert_allclose(layer(image), expected, atol=1e-5)
