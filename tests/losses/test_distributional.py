import math

import numpy as np
import pytest
import tensorflow as tf
from acme.tf import losses as acme_losses
from acme.tf import networks as acme_networks
from acme.tf.losses.distributional import l2_project

from covey.losses import critic_heads
from covey.losses.distributional import atoms, categorical_td, project

compiled_or_not = pytest.mark.parametrize(
    "prepare", [lambda f: f, tf.function(jit_compile=True)], ids=["eager", "xla"]
)


def floats(values):
    return tf.constant(values, tf.float32)


def random_mass(count, reach):
    rng = np.random.default_rng(count)
    values = rng.uniform(-reach, reach, (64, count))
    values[0] = np.linspace(
        -1, 1, count
    )  # Mass that lies on an atom is the classic way to lose it.
    return floats(values), floats(rng.dirichlet(np.ones(count), 64))


def test_atoms_span_the_unit_interval():
    assert atoms(5).numpy().tolist() == [-1, -0.5, 0, 0.5, 1]


@compiled_or_not
def test_mass_splits_between_its_neighbours_and_piles_up_at_the_ends(prepare):
    values = floats([[-0.5, 0.25, 0.25], [-1, 0, 1], [1, 1, 1], [-7, 1e30, math.inf]])
    projected = prepare(project)(values, floats([[0.2, 0.4, 0.4]] * 4))
    expected = [[0.1, 0.7, 0.2], [0.2, 0.4, 0.4], [0, 0, 1], [0.2, 0, 0.8]]
    np.testing.assert_allclose(projected, expected, atol=1e-7)


@compiled_or_not
@pytest.mark.parametrize("count", [2, 51])
def test_the_projection_is_acmes(prepare, count):
    values, mass = random_mass(count, reach=1.5)
    expected = l2_project(values, mass, atoms(count))
    np.testing.assert_allclose(prepare(project)(values, mass), expected, atol=1e-5)


@pytest.mark.parametrize("count", [2, 3, 51, 256])
@pytest.mark.parametrize("reach", [0.01, 1, 100])
def test_the_projection_keeps_the_mass_and_the_clipped_mean(count, reach):
    values, mass = random_mass(count, reach)
    projected = project(values, mass).numpy()
    assert projected.min() >= -1e-7
    np.testing.assert_allclose(projected.sum(axis=1), 1, atol=1e-5)
    mean = (np.clip(values, -1, 1) * mass.numpy()).sum(axis=1)
    np.testing.assert_allclose(projected @ atoms(count).numpy(), mean, atol=1e-5)


@compiled_or_not
def test_the_loss_is_the_cross_entropy_from_the_bellman_target(prepare):
    logits = tf.math.log(floats([[0.5, 0.25, 0.25]] * 2))
    next_logits = tf.math.log(floats([[0.2, 0.4, 0.4]] * 2))
    loss = prepare(categorical_td)(logits, floats([0.25, -0.5]), floats([0.5, 0]), next_logits)
    # The first row's atoms move to -0.25, 0.25 and 0.75, which gives the target 0.05, 0.55, 0.4.
    # The second row is terminal, and its target is 0.5, 0.5, 0.
    np.testing.assert_allclose(loss, [1.95 * math.log(2), 1.5 * math.log(2)], rtol=1e-6)


def test_the_loss_and_its_gradient_are_acmes_and_spare_the_target():
    rng = np.random.default_rng(0)
    logits, next_logits = floats(rng.normal(size=(2, 32, 51)))
    reward, discount = floats(rng.normal(size=32) / 2), floats(rng.choice([0, 0.9, 1], 32))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([logits, next_logits, reward])
        ours = categorical_td(logits, reward, discount, next_logits)
        online = acme_networks.DiscreteValuedDistribution(atoms(51), logits)
        target = acme_networks.DiscreteValuedDistribution(atoms(51), next_logits)
        acmes = acme_losses.categorical(online, reward, discount, target)
    np.testing.assert_allclose(ours, acmes, rtol=1e-5)
    np.testing.assert_allclose(tape.gradient(ours, logits), tape.gradient(acmes, logits), atol=1e-5)
    assert tape.gradient(ours, [next_logits, reward]) == [None, None]


@compiled_or_not
def test_a_nan_reward_shows_in_its_own_row_alone(prepare):
    logits = tf.zeros((3, 5))
    loss = prepare(categorical_td)(logits, floats([0, math.nan, 0]), tf.ones(3), logits)
    np.testing.assert_allclose(loss, [math.log(5), math.nan, math.log(5)], rtol=1e-6)


@compiled_or_not
def test_quantiles_are_the_outermost_atoms_that_a_tail_does_not_cover(prepare):
    mass = [[0.04, 0.04, 0.82, 0.09, 0.01], [1, 0, 0, 0, 0], [0, 0, 0, 0, 1], [0.2] * 5]
    low, high = prepare(lambda x: critic_heads.quantiles(x, 0.05))(tf.math.log(floats(mass)))
    assert (low.numpy().tolist(), high.numpy().tolist()) == ([-0.5, -1, 1, -1], [0.5, -1, 1, 1])
