"""The distributions of stochastic policies, against sums and integrals."""

import numpy as np
import pytest
import tensorflow as tf

from covey.executors import sampling
from covey.networks.actions import as_vector, squashed
from covey.networks.distributions import Categorical, Gaussian, gumbel_noise, sample_action
from covey.networks.heads import stochastic_head
from covey.specs import BoxAction, DiscreteAction, MixedAction

GRID, STEP = np.linspace(-20, 20, 4001, retstep=True)
CHOICES = 3, 2


def gaussian(outputs):
    """Takes the means, and then the logarithms of σ."""
    return Gaussian(*tf.split(np.float32(outputs), 2))


def log_density(outputs, values):
    """Returns `[..., size]`, one for each dimension."""
    mean, stddev = outputs[:2], np.exp(outputs[2:])
    return -(((values - mean) / stddev) ** 2) / 2 - np.log(stddev * np.sqrt(2 * np.pi))


@pytest.mark.parametrize("seed", range(3))
def test_a_gaussians_density_entropy_and_kl_are_summed_over_its_dimensions(seed):
    one, other, values = np.random.default_rng(seed).uniform(-1, 1, (3, 4)).astype(np.float32)
    p, q = (log_density(x, GRID[:, None]) for x in (one, other))
    policy = gaussian(one)
    found = policy.log_prob(values[:2]), policy.entropy(), policy.kl(gaussian(other))
    integrals = (STEP * np.sum(np.exp(p) * x) for x in (-p, p - q))
    np.testing.assert_allclose(found, [log_density(one, values[:2]).sum(), *integrals], 1e-4)


def test_a_sample_is_the_mean_and_so_many_deviations():
    policy = gaussian([1, -1, np.log(2), np.log(0.5)])
    np.testing.assert_allclose(policy.sample(tf.constant([1.0, -2.0])), [3, -2], 1e-6)


@pytest.mark.parametrize("stddev", [0.3, 1.0])
def test_the_density_of_a_squashed_action_integrates_to_one(stddev):
    unsquashed = np.linspace(-8, 8, 4001, dtype=np.float32)[:, None]
    log_density = gaussian([0.7, np.log(stddev)]).squashed_log_prob(unsquashed)
    actions = np.tanh(unsquashed[:, 0].astype(np.float64))
    assert np.exp(log_density) @ np.gradient(actions) == pytest.approx(1, abs=1e-4)


def test_a_saturated_action_has_a_finite_probability_and_gradient():
    unsquashed, mean = tf.constant([30.0, -30.0]), tf.Variable([29.0, -30.0])
    assert np.tanh(unsquashed.numpy()).tolist() == [1, -1]
    with tf.GradientTape() as tape:
        found = Gaussian(mean, tf.math.log(0.5)).squashed_log_prob(unsquashed)
    # 1 - tanh² u is 1 / cosh² u.
    expected = -2 - 2 * np.log(0.5 * np.sqrt(2 * np.pi)) + 4 * np.log(np.cosh(30.0))
    assert found.numpy() == pytest.approx(expected)
    assert tape.gradient(found, mean).numpy().tolist() == [4, 0]


def test_the_kl_is_the_integral_that_defines_it_and_not_twice_that():
    grid = np.linspace(-8, 8, 4001)

    def density(mean):
        return np.exp(-0.5 * ((grid - mean) / 0.5) ** 2) / (0.5 * np.sqrt(2 * np.pi))

    behaviour, policy = [0.2, -1.0], [0.5, -0.6]
    pairs = zip(map(density, behaviour), map(density, policy), strict=True)
    expected = sum(p * np.log(p / q) @ np.gradient(grid) for p, q in pairs)
    one, other = (Gaussian(tf.constant(x), tf.math.log(0.5)) for x in (behaviour, policy))
    found = one.kl(other)
    assert found.numpy() == pytest.approx(expected) == 0.5


def masked(*weights):
    legal = tf.constant([True, False, True, True, True])
    return Categorical(CHOICES, tf.math.log(tf.constant(weights, tf.float32)), legal)


def test_an_illegal_option_enters_no_probability_entropy_or_kl():
    policy, other = masked(1, 50, 3, 2, 2), masked(1, 7, 1, 1, 4)
    p, q = np.array([0.25, 0.75, 0.5, 0.5]), np.array([0.5, 0.5, 0.2, 0.8])
    np.testing.assert_allclose(policy.probs, np.insert(p, 1, 0), 1e-6)
    found = policy.log_prob([0, 0, 1.0, 1, 0]), policy.entropy(), policy.kl(other)
    np.testing.assert_allclose(found, [np.log(0.375), -p @ np.log(p), p @ np.log(p / q)], 1e-5)


def test_gumbel_noise_samples_each_legal_option_as_often_as_its_probability():
    noise = np.random.default_rng(0).gumbel(size=(20_000, 5)).astype(np.float32)
    frequencies = masked(1, 50, 3, 1, 4).sample(noise).numpy().mean(axis=0)
    assert frequencies[1] == 0
    np.testing.assert_allclose(frequencies, [0.25, 0, 0.75, 0.2, 0.8], atol=0.01)


def test_a_step_with_no_legal_option_has_a_finite_entropy_and_gradient():
    logits = tf.Variable(tf.range(5.0))
    with tf.GradientTape() as tape:
        entropy = Categorical(CHOICES, logits, tf.zeros([5], tf.bool)).entropy()
    assert np.isfinite([entropy, *tape.gradient(entropy, logits)]).all()


def test_each_choice_is_sampled_by_its_own_softmax_over_the_legal_options():
    legal, probs = tf.constant([True, False, True, True, True]), [0.25, 0, 0.75, 0.2, 0.8]
    policy = Categorical(CHOICES, tf.math.log([1.0, 900.0, 3.0, 2.0, 8.0]), legal)
    sampled = policy.sample(gumbel_noise([4000, 5], tf.constant([1, 2], tf.int64))).numpy()
    assert sampled.mean(axis=0) == pytest.approx(probs, abs=0.025) and not sampled[:, 1].any()
    assert policy.probs.numpy() == pytest.approx(probs)
    assert policy.log_prob(tf.constant([0.0, 0, 1, 1, 0])).numpy() == pytest.approx(np.log(0.15))
    assert policy.entropy().numpy() == pytest.approx(-sum(p * np.log(p) for p in probs if p))


OPEN = BoxAction((3,), (-np.inf, 0.0, 0.0), (np.inf, np.inf, 1.0))
MIXED = MixedAction(OPEN, DiscreteAction((1,), (3,), (0,), masked=True))
# The means, the logarithms of σ, and the logits.
OUTPUTS, LEGAL = np.float32([5, 0, -1, 0, 0, np.log(2), np.log(3), 0, 9]), np.bool_([1, 1, 0])


def mixed(outputs=OUTPUTS):
    return stochastic_head(MIXED, 1).distribution(tf.constant(outputs), LEGAL)


def test_a_squashed_density_allows_for_the_slope_of_each_kind_of_bound():
    u, policy = np.float32([4, -0.5, 0.3]), mixed().numbers
    assert squashed(u, OPEN).numpy() == pytest.approx([4, np.log1p(np.exp(-0.5)), np.tanh(0.3)])
    slope = np.log([1, 1 / (1 + np.exp(0.5)), 1 - np.tanh(0.3) ** 2]).sum()
    assert float(policy.log_prob(u) - policy.squashed_log_prob(u)) == pytest.approx(slope, 1e-5)
    assert sampling.log_slope(u, OPEN) == pytest.approx(slope, 1e-5)


def test_a_mixed_actions_numbers_and_choices_are_independent():
    policy, gaussian_entropy = mixed(), 1.5 * np.log(2 * np.pi * np.e) + np.log(2)
    assert policy.mode().numpy() == pytest.approx([5, np.log(2), np.tanh(-1), 0])
    density = -0.5 * (1 + 0 + 1) - 1.5 * np.log(2 * np.pi) - np.log(2)
    log_prob = policy.log_prob(np.float32([6, 0, 1, 0, 1, 0]))
    assert float(log_prob) == pytest.approx(density + np.log(0.25), 1e-5)
    choice_entropy = -0.75 * np.log(0.75) - 0.25 * np.log(0.25)
    assert float(policy.entropy()) == pytest.approx(gaussian_entropy + choice_entropy, 1e-5)
    other = mixed(OUTPUTS + np.float32([2, 0, 0, 0, 0, 0, -np.log(3), 0, 0]))
    kl = 2**2 / 2 + 0.75 * np.log(1.5) + 0.25 * np.log(0.5)
    assert float(policy.kl(other)) == pytest.approx(kl, 1e-5)


def test_executors_and_trainers_sample_a_mixed_action_alike():
    outputs = np.tile(OUTPUTS, (4000, 1))
    action, behaviour = sampling.sample(MIXED, outputs, LEGAL, np.random.default_rng(0))
    vector, policy = as_vector(MIXED, tf.constant(action)).numpy(), mixed(outputs)
    taken = np.concatenate([behaviour.unsquashed_action, vector[:, 3:]], axis=1)
    np.testing.assert_allclose(behaviour.log_prob, policy.log_prob(taken), atol=1e-5)
    np.testing.assert_allclose(action[:, :3], squashed(taken[:, :3], OPEN), atol=1e-6)
    for samples in (vector, sample_action(policy, tf.constant([1, 2], tf.int64)).numpy()):
        assert samples.mean(axis=0)[[0, 3, 4, 5]] == pytest.approx([5, 0.75, 0.25, 0], abs=0.04)
        assert abs(np.corrcoef(samples[:, 0], samples[:, 3])[0, 1]) < 0.05
