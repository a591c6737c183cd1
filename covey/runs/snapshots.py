"""Snapshots: SavedModels of a team's policy, which plain TensorFlow loads and runs."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tree

from covey.environments.conversion import box_scaling
from covey.environments.spec_files import spec_to_json
from covey.errors import UsageError
from covey.networks.policies import Policy
from covey.runs import atomic
from covey.runs.snapshot_files import DESCRIPTION_NAME, FORMAT_VERSION, SnapshotDescription, locate
from covey.specs import ActionSpec, DiscreteAction
from covey.types import ByGroup, View


class SnapshotWriter:
    """Exports a policy with whatever weights it holds at the time. It is traced only once."""

    def __init__(self, policy: Policy) -> None:
        self._spec = policy.spec
        self._module = _standalone(policy)

    def write(self, path: Path, facts: dict[str, Any]) -> None:
        """Replaces the snapshot at `path`. `facts` go into its description."""
        record = {"format_version": FORMAT_VERSION, "team": spec_to_json(self._spec), **facts}
        with atomic.replacing_directory(path) as scratch:
            try:
                tf.saved_model.save(self._module, str(scratch), signatures={})
            except tf.errors.OpError as error:
                raise OSError(f"cannot write {path}: {error.message}") from error
            (scratch / DESCRIPTION_NAME).write_text(json.dumps(record, indent=1), encoding="utf-8")


class Snapshot:
    """A loaded snapshot.

    Attributes:
        description: its team, and the environment that it was trained on.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """`path` is a snapshot, or a run directory for its latest one."""
        folder = locate(path)
        self.description = SnapshotDescription.read(folder)
        try:
            with tf.device("CPU:0"):
                self._model = tf.saved_model.load(str(folder))
        except (OSError, ValueError, IndexError, tf.errors.OpError) as error:
            reason = str(error).strip().splitlines()[0]
            raise UsageError(f"the snapshot {folder} is damaged: {reason}") from error

    def initial_memory(self, batch: int) -> ByGroup:
        return self._model.initial_memory(batch)

    def __call__(self, view: View, memory: ByGroup) -> tuple[ByGroup, ByGroup]:
        """Returns `[batch, agent, ...]` actions in Covey's units, and the next memory."""
        results = self._model.act(view.observation, view.legal, view.present, view.first, memory)
        return tree.map_structure(np.array, results["unit_action"]), results["memory"]


def _standalone(policy: Policy) -> tf.Module:
    """Wraps a policy in a module that holds only variables and functions."""
    view, memory = policy.spec.blank_view(1), policy.initial_memory(1)

    def act(
        observation: ByGroup, legal: ByGroup, present: ByGroup, first: ByGroup, memory: ByGroup
    ) -> dict[str, ByGroup]:
        seen = View(observation, legal, present, first)
        outputs, memory = policy(seen, memory)
        unit = policy.greedy(seen, outputs)
        groups = policy.spec.groups
        action = {name: _in_environment_units(groups[name].action, unit[name]) for name in unit}
        return {"action": action, "unit_action": unit, "memory": memory}

    def initial_memory(batch: tf.Tensor) -> ByGroup:
        return tree.map_structure(lambda one: tf.repeat(one, batch, axis=0), memory)

    signature = tree.map_structure(
        lambda one: tf.TensorSpec((None, *one.shape[1:]), one.dtype),
        [view.observation, view.legal, view.present, view.first, memory],
    )
    module = tf.Module()
    module.weights = list(policy.variables)
    module.act = tf.function(act, input_signature=signature, autograph=False)
    count = [tf.TensorSpec((), tf.int32)]
    module.initial_memory = tf.function(initial_memory, input_signature=count, autograph=False)
    return module


def _in_environment_units(spec: ActionSpec, unit: tf.Tensor) -> tf.Tensor:
    """Maps `[batch, agent, n]` actions in Covey's units to `[batch, agent, *spec.shape]`."""
    if isinstance(spec, DiscreteAction):
        action = unit + spec.start
    else:
        centre, reach, low, high = (tf.constant(x, tf.float32) for x in box_scaling(spec))
        action = tf.clip_by_value(centre + reach * unit, low, high)
    return tf.reshape(action, [-1, unit.shape[1], *spec.shape])
