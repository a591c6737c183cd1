import numpy as np
import pytest
import tensorflow as tf

from covey.networks.layers import AgentMLP


@pytest.mark.parametrize("sets", [1, 3])
def test_parts_give_what_their_join_does_with_the_teams_repeated_for_each_agent(sets):
    rng = np.random.default_rng(0)
    own, state = (rng.normal(size=(2, 4, *x)).astype("f4") for x in [(3, 5), (1, 7)])
    mlp = AgentMLP([6, 1], sets, "mlp", tf.tanh)
    mlp.of_parts([own, state])
    for variable in mlp.variables:
        variable.assign(rng.normal(size=variable.shape))
    expected = np.concatenate([own, state.repeat(3, axis=2)], axis=-1)
    for w, b in ((layer.w.numpy(), layer.b.numpy()) for layer in mlp._layers):
        expected = np.tanh((expected[..., None] * w).sum(axis=-2) + b)
    np.testing.assert_allclose(mlp.of_parts([own, state]), expected, atol=1e-5)
