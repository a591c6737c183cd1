"""Exported files as their users open them, and snapshots to make them from."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf
import tree

import covey
from covey.environments.conversion import part_of, view_from_dicts
from covey.environments.registry import EnvironmentSource, normalised
from covey.networks.memory import MemoryLayout
from covey.networks.policy import DecentralisedPolicy
from covey.runs.snapshots import Snapshot, SnapshotWriter

SUFFIXES = ".onnx", ".tflite"


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def run_file(path, **inputs):
    if path.suffix == ".tflite":
        return tf.lite.Interpreter(str(path)).get_signature_runner()(**inputs)
    import onnxruntime

    session = onnxruntime.InferenceSession(str(path))
    names = [x.name for x in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def snapshot_with(path, factory, make_policy, python="", **env_args):
    """`make_policy` takes the team's spec. The snapshot does not keep `python`."""
    tf.random.set_seed(0)
    source = EnvironmentSource(factory, env_args, python=python)
    with contextlib.closing(source.make(1, seed=0)) as environment:
        policy = make_policy(environment.spec)
    facts = {"environment": normalised(factory), "env_args": env_args, "older_reading": False}
    SnapshotWriter(policy).write(path, facts | {"steps": 0, "groups": {}})
    return path


def recurrent(spec, **arguments):
    """A `make_policy`."""
    return DecentralisedPolicy(spec, layers=[8], memory=MemoryLayout(4), **arguments)


def with_torso(make_module):
    """Returns a `make_policy`, for a user's network."""

    def factory(role, group):
        return make_module() if role == "policy" else None

    return lambda spec: DecentralisedPolicy(spec, layers=[], network_factory=factory)


def assert_plays_as_load_policy(snapshot, path, about, environment):
    """Steps a PettingZoo environment by a team's file, going by what `about` says of its ports."""
    policy, team = covey.load_policy(snapshot), Snapshot(snapshot).description.team
    observations, infos = environment.reset(seed=3)
    inputs = {x["name"]: np.zeros([1, *x["shape"][1:]], x["dtype"]) for x in about["inputs"]}
    before, outputs = team.per_agent(1, fill=False), {}
    while environment.agents:
        playing = {agent: observations[agent] for agent in environment.agents}
        view = view_from_dicts(team, playing, infos)
        first = {name: x & ~before[name] for name, x in view.present.items()}
        fields, before = view._replace(first=first)._asdict(), view.present
        for port in about["inputs"]:
            if port["field"] != "memory":
                inputs[port["name"]] = part_of(fields[port["field"]][port["group"]], port["path"])
            elif outputs:
                inputs[port["name"]] = outputs[port["name"].replace("memory", "next_memory")]
        outputs, actions = run_file(path, **inputs), policy(playing, infos)
        for agent, action in actions.items():
            parts = {tuple(map(str, k)): x for k, x in _leaves(action)}
            for port in (x for x in about["outputs"] if x["field"] == "action"):
                if str(agent) in (agents := about["groups"][port["group"]]):
                    found = outputs[port["name"]][0, agents.index(str(agent))]
                    expected = parts.pop(tuple(map(str, port["path"])))
                    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
                    assert path.suffix == ".tflite" or found.dtype == np.asarray(expected).dtype
            assert not parts
        observations, _, _, _, infos = environment.step(actions)


def _leaves(action):
    """dm-tree cannot sort keys of several types."""
    if isinstance(action, dict):
        action = {str(key): x for key, x in action.items()}
    return tree.flatten_with_path(action)
