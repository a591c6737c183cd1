"""The recurrent layer, and its own gradient through time."""

import numpy as np
import pytest
import tensorflow as tf

from covey.networks.recurrent import AgentGRU


def arguments():
    rng = np.random.default_rng(0)
    inputs, memory = (
        tf.constant(rng.normal(size=s), tf.float32) for s in ((3, 5, 2, 4), (3, 2, 6))
    )
    return inputs, tf.constant(rng.random((3, 5, 2)) < 0.2), memory


def step_by_step(core, inputs, first, memory):
    memories = []
    for time in range(inputs.shape[1]):
        memory = core(inputs[:, time : time + 1], first[:, time : time + 1], memory)[:, 0]
        memories.append(memory)
    return tf.stack(memories, axis=1)


@pytest.mark.parametrize(("parameter_sets", "compiled"), [(1, False), (2, True)])
def test_a_sequence_has_the_values_and_gradients_of_its_steps_in_turn(parameter_sets, compiled):
    core, (inputs, first, memory) = AgentGRU(6, parameter_sets, "core"), arguments()

    def results(run):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch([inputs, memory])
            memories = run(core, inputs, first, memory)
            loss = tf.reduce_sum(tf.sin(3 * memories))
        return [memories, *tape.gradient(loss, [inputs, memory, *core.variables])]

    expected = results(step_by_step)
    run = tf.function(results, jit_compile=True, autograph=False) if compiled else results
    for found, wanted in zip(run(AgentGRU.__call__), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4)


def test_a_persistent_tape_does_not_trace_the_gradient_of_the_loop():
    core, given = AgentGRU(6, 1, "core"), arguments()

    @tf.function(autograph=False)
    def gradients():
        with tf.GradientTape(persistent=True) as tape:
            memories = core(*given)
        return tape.gradient(memories, core.variables)

    graph = gradients.get_concrete_function().graph.as_graph_def()
    nodes = [*graph.node, *(node for x in graph.library.function for node in x.node_def)]
    assert sum(node.op.endswith("While") for node in nodes) == 2  # One each way through time.
    assert not any(node.op.endswith("PartitionedCall") for node in nodes)


def test_a_new_life_starts_from_nothing():
    core, (inputs, _, memory) = AgentGRU(6, 1, "core"), arguments()
    first = np.zeros((3, 5, 2), bool)
    first[:, 2, 0] = True
    whole = core(inputs, tf.constant(first), memory)
    fresh = core(inputs[:, 2:], tf.zeros((3, 3, 2), tf.bool), 0 * memory)
    np.testing.assert_allclose(whole[:, 2:, 0], fresh[:, :, 0], atol=1e-6)
    assert np.abs(whole[:, 2:, 1] - fresh[:, :, 1]).max() > 0.1
