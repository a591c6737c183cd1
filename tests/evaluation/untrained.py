"""Snapshots of new policies, for the tests that need no learning."""

import tensorflow as tf

from covey.environments.registry import EnvironmentSource, normalised
from covey.networks.memory import MemoryLayout
from covey.networks.policy import DecentralisedPolicy
from covey.runs.snapshots import SnapshotWriter


def write_snapshot(path, factory, env_args=None, memory_size=0, fill=None, groups=None):
    """Returns the policy. `fill` takes a weight's name and the weight, and gives its value."""
    tf.random.set_seed(0)  # Or all its eight units could be off.
    spec = EnvironmentSource(factory, env_args or {}, groups or {}).make(1, seed=0).spec
    policy = DecentralisedPolicy(spec, layers=[8], memory=MemoryLayout(memory_size))
    for weight in policy.trainable_variables if fill else ():
        weight.assign(fill(weight.name, weight))
    facts = {"steps": 0, "environment": normalised(factory), "env_args": env_args or {}}
    SnapshotWriter(policy).write(path, facts | {"groups": groups or {}, "older_reading": False})
    return policy
