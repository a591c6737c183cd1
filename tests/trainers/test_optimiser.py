import numpy as np
import pytest
import tensorflow as tf

from covey.trainers.base import compiled
from covey.trainers.optimiser import Optimiser


@pytest.mark.parametrize(("kind", "first", "second"), [("adam", 0.9, 0.999), ("rmsprop", 0, 0.99)])
@pytest.mark.parametrize("wrapped", [compiled, lambda function: function], ids=["xla", "eager"])
def test_steps_follow_algorithm_1_and_one_that_is_not_due_changes_nothing(
    kind, first, second, wrapped
):
    variable = tf.Variable([1.0, -2.0, 0.5])
    optimiser = Optimiser([variable], learning_rate=0.1, max_norm=0, kind=kind)
    apply = wrapped(lambda gradient, due: optimiser.apply([gradient], 0.5, due))
    rng, theta, m, v, steps = np.random.default_rng(0), np.array([1, -2, 0.5]), 0, 0, 0
    for due in (False, True, True, False, True):
        gradient = rng.normal(size=3) * [1, 100, 1e-8]  # The last is as small as ε.
        before = {name: x.numpy() for name, x in optimiser.state("").items()}
        apply(tf.constant(gradient, tf.float32), tf.constant(due))
        if due:
            steps += 1
            m, v = first * m + (1 - first) * gradient, second * v + (1 - second) * gradient**2
            theta -= 0.05 * m / (1 - first**steps) / (np.sqrt(v / (1 - second**steps)) + 1e-8)
        else:
            assert all(np.array_equal(x, before[k]) for k, x in optimiser.state("").items())
        np.testing.assert_allclose(variable, theta, atol=1e-5)
        assert optimiser.steps == steps
