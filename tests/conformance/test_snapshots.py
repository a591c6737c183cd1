import numpy as np
import pytest
import tensorflow as tf
import tree

from covey.environments.registry import EnvironmentSource
from covey.runs.snapshots import Snapshot
from tests.conformance.investment import Investment

COPIES = 8


@pytest.fixture(scope="package")
def snapshot(run):
    return Snapshot(run.directory)


@pytest.fixture
def environment(variant):
    return EnvironmentSource(Investment, variant.env_args).make(COPIES, seed=1)


def test_the_snapshot_repeats_the_actions_of_the_trained_policy(run, snapshot, environment):
    run.trainer.restore(run.state)
    policy = run.builder.make_policy(environment.spec)
    policy.load(run.trainer.get_variables(["policy"])[0])
    view = environment.reset()
    memory, snapshot_memory = policy.initial_memory(COPIES), snapshot.initial_memory(COPIES)
    for _ in range(10):
        tensors = tree.map_structure(tf.constant, view)
        outputs, memory = policy(tensors, memory)
        actions, snapshot_memory = snapshot(view, snapshot_memory)
        expected = policy.greedy(tensors, outputs)
        np.testing.assert_allclose(actions["agent"], expected["agent"], atol=1e-5)
        view = environment.step(actions).view


def test_memory_is_carried_within_an_episode_and_dropped_at_its_start(
    variant, snapshot, environment
):
    opening, blank = environment.reset(), snapshot.initial_memory(COPIES)
    _, memory = snapshot(opening, blank)
    # Mean-field Q's neighbours read an agent's previous action there.
    assert bool(memory) == (variant.recurrent or variant.agent == "mfq")
    if variant.recurrent:
        later = opening._replace(first=environment.spec.per_agent(COPIES, fill=False))
        acting = opening.present["agent"]
        fresh = memory["agent"][acting]
        np.testing.assert_array_equal(snapshot(opening, memory)[1]["agent"][acting], fresh)
        assert not np.allclose(snapshot(later, memory)[1]["agent"][acting], fresh)
