"""How a user's module is told whether it is being trained, and which modules may not act."""

import functools

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf

import covey
from covey.networks.acting_checks import require_fit_to_act
from covey.networks.custom import PerAgent
from covey.networks.modes import training

ONES = np.ones([4, 1, 2, 50], "f4")


class Dropping(snt.Module):
    def __init__(self):
        super().__init__()
        self.dropout = snt.Dropout(0.5)


class Required(Dropping):
    def __call__(self, x, is_training):
        return self.dropout(x, is_training)


class OnByDefault(Dropping):
    def __call__(self, x, *, is_training=True):
        return self.dropout(x, is_training)


class OffByDefault(Dropping):
    def __call__(self, x, is_training=False):
        return self.dropout(x, is_training)


class NamedAsInKeras(Dropping):
    def __call__(self, x, training=True):
        return self.dropout(x, training)


class Compiled(Dropping):
    @tf.function
    def __call__(self, x, training=False):
        return self.dropout(x, training)


class Forwarding(snt.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def __call__(self, x, **options):
        return self.inner(x, **options)


class Applying(snt.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, layers

    def __call__(self, x):
        return self.function(x, *self.layers)


def batch_norm():
    return snt.BatchNorm(create_scale=True, create_offset=True)


WITH_DROPOUT = {
    "required": Required,
    "on by default": OnByDefault,
    "off by default": OffByDefault,
    "named as in keras": NamedAsInKeras,
    "compiled": Compiled,
    "kwargs": lambda: Forwarding(Required()),
    "bare": lambda: snt.Dropout(0.5),
    "mlp": lambda: snt.nets.MLP([50, 50], dropout_rate=0.5),
    "nested": lambda: snt.Sequential(
        [snt.nets.MLP([50]), tf.nn.relu, snt.Sequential([snt.Flatten(), snt.Dropout(0.5)])]
    ),
    "partial": lambda: snt.Sequential([functools.partial(snt.Dropout(0.5), is_training=True)]),
    "function": lambda: snt.Sequential([lambda x, is_training: tf.nn.dropout(x, is_training / 2)]),
    "keras": lambda: tf.keras.Sequential([tf.keras.layers.Dense(50), tf.keras.layers.Dropout(0.5)]),
    "keras in sonnet": lambda: snt.Sequential([snt.Linear(50), tf.keras.layers.Dropout(0.5)]),
}


def built(*modules, inputs=ONES):
    network = PerAgent(modules)
    network(inputs)
    return network


@pytest.mark.parametrize("make", WITH_DROPOUT.values(), ids=WITH_DROPOUT)
def test_dropout_is_on_only_while_its_own_network_is_trained(make):
    network = built(make())
    require_fit_to_act(network.runners[0], "it")
    acting = network(ONES).numpy()
    assert np.allclose(acting, acting[0, 0, 0], atol=1e-5)
    with training(network):
        assert not np.allclose(network(ONES), acting)
        with training(built(make())):
            np.testing.assert_array_equal(network(ONES), acting)
    np.testing.assert_array_equal(network(ONES), acting)


@pytest.mark.parametrize(
    "make",
    [
        lambda: snt.nets.MLP([3]),
        lambda: Forwarding(snt.nets.MLP([3])),
        lambda: Forwarding(snt.Linear(3)),
        lambda: snt.Sequential([snt.nets.MLP([3]), tf.tanh]),
    ],
)
def test_a_module_that_refuses_the_mode_is_not_given_it(make):
    network = built(make())
    acting = network(ONES)
    with training(network):
        np.testing.assert_array_equal(network(ONES), acting)


def test_a_module_that_keeps_the_mode_from_its_dropout_is_refused():
    with pytest.raises(
        covey.UsageError, match=r"Forwarding does not pass is_training.*first layer"
    ):
        built(Forwarding(snt.Sequential([snt.Linear(3), snt.Dropout(0.5)])))


@pytest.mark.parametrize("shape", [(3,), (5, 5, 3)])
def test_batch_norm_is_sonnets_own_on_the_real_rows(shape):
    values = np.random.default_rng(0).normal(3, 2, (6, 1, 2, *shape)).astype("f4")
    real = np.arange(12).reshape(6, 1, 2) % 3 == 1
    inputs = tf.constant(np.where(real.reshape(6, 1, 2, *[1] * len(shape)), values, np.nan))
    own, reference = batch_norm(), batch_norm()
    network = built(own, inputs=inputs)
    untrained = network(tf.constant(values))
    np.testing.assert_allclose(untrained, values.reshape(6, 1, 2, -1), rtol=1e-4)

    @tf.function(jit_compile=True, autograph=False)
    def train(mask):
        with training(network):
            return network(inputs, mask)

    expected = reference(tf.constant(values[real]), is_training=True).numpy().reshape(4, -1)
    np.testing.assert_allclose(train(real).numpy()[real], expected, atol=1e-4)
    train(np.zeros_like(real))
    for found, wanted in zip(own.variables, reference.variables, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-2)  # Fused, it divides by rows - 1.


@pytest.mark.parametrize("make", [batch_norm, tf.keras.layers.BatchNormalization])
def test_averages_may_be_kept_or_renewed(make):
    values = np.random.default_rng(0).normal(3, 2, ONES.shape).astype("f4")
    network = built(make())
    untrained = network(values)
    with training(network, averages="keep"):
        expected = network(values)
    np.testing.assert_array_equal(network(values), untrained)
    with training(network):
        network(5 * values)
    with training(network, averages="renew"):
        network(values)
    np.testing.assert_allclose(network(values), expected, atol=1e-3)


def test_renewing_spares_a_norm_that_is_frozen_or_unused():
    class Frozen(snt.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.unused = batch_norm(), batch_norm()

        def __call__(self, x, is_training):
            return self.norm(x, is_training=False)

    module = Frozen()
    module.norm(tf.random.stateless_normal([8, 50], [0, 0]), is_training=True)
    network = built(module)
    pretrained = network(ONES)
    with training(network, averages="renew"):
        network(ONES)
    np.testing.assert_array_equal(network(ONES), pretrained)


def hidden_by_zeros(x, dropout, zeros):
    return x + zeros(dropout(x, is_training=True))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Applying(lambda x: tf.nn.dropout(x, 0.05)), "other outputs each time"),
        (
            lambda: Applying(hidden_by_zeros, snt.Dropout(0.5), snt.Linear(50, w_init=tf.zeros)),
            "other outputs each time",
        ),
        (lambda: Applying(lambda x, norm: norm(x, True), batch_norm()), "the other rows"),
        (lambda: Applying(lambda x, norm: norm(x, False, True), batch_norm()), "the other rows"),
        (lambda: Applying(lambda x: tf.nn.softmax(x, axis=0)), "the other rows"),
    ],
)
def test_a_module_that_acts_at_random_or_mixes_rows_is_refused(make, cause):
    with pytest.raises(covey.UsageError, match=f"it gives .*{cause}.*argument is_training"):
        require_fit_to_act(built(make()).runners[0], "it")
