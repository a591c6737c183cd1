"""Snapshots: SavedModels of a team's policy, which plain TensorFlow loads and runs."""

import contextlib
import errno
import functools
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tree

from covey import tensorflow_memory
from covey.environments.actions import by_part, nested
from covey.environments.conversion import box_scaling
from covey.environments.spec_files import spec_to_json
from covey.errors import NonFiniteError, UsageError
from covey.executors.sampling import team_noise
from covey.networks.actions import as_vector, split_action
from covey.networks.policy import Policy
from covey.runs import atomic
from covey.runs.migrations import FORMAT_VERSION
from covey.runs.signatures import Signature
from covey.runs.snapshot_files import (
    DESCRIPTION_NAME,
    FROZEN_FOLDER,
    Files,
    SnapshotDescription,
    locate,
    model_checksums,
    require_whole,
    write_files,
)
from covey.specs import ActionSpec
from covey.types import ByGroup, Nest, View

_GRAPH, _VARIABLES = "saved_model.pb", "variables/variables"
_WEIGHT = "weights/{}/.ATTRIBUTES/VARIABLE_VALUE"
_SIGNATURES = {"serving_default": False, "sample": True}  # Whether each takes noise.


class SnapshotWriter:
    """Exports a policy with whatever weights it holds at the time. It is traced only once."""

    def __init__(self, policy: Policy, opponents: Mapping[str, Files] | None = None) -> None:
        """`opponents` are the snapshots that play frozen groups. Each export holds a copy."""
        self._opponents = opponents or {}
        self._spec = policy.spec
        self._module = _standalone(policy)
        self._memory = policy.initial_memory(1)
        self._graph = b""
        self._tensors: dict[str, Any] = {}

    def write(self, path: Path, facts: dict[str, Any]) -> None:
        """Replaces the snapshot at `path`. `facts` go into its description."""
        record = {"format_version": FORMAT_VERSION, "team": spec_to_json(self._spec), **facts}
        with atomic.replacing_directory(path) as scratch:
            try:
                with _plain_name(scratch) as name:
                    (self._write_weights if self._graph else self._write_model)(Path(name))
            except tf.errors.OpError as error:
                raise _as_os_error(error) from error
            record["checksums"] = model_checksums(scratch)
            for group, files in self._opponents.items():
                write_files(scratch / FROZEN_FOLDER / group, files)
            (scratch / DESCRIPTION_NAME).write_text(json.dumps(record, indent=1), encoding="utf-8")

    def _write_model(self, folder: Path) -> None:
        """Runs once: it is slow, and TensorFlow keeps some of its memory each time."""
        # `save` traces them. Traced before it, the networks would be in the file twice.
        signatures = {
            name: Signature(self._spec, self._memory, sample).function(self._module)
            for name, sample in _SIGNATURES.items()
        }
        tf.saved_model.save(self._module, str(folder), signatures)
        (folder / "fingerprint.pb").unlink(missing_ok=True)  # It would be of these weights alone.
        stored = tf.train.load_checkpoint(str(folder / _VARIABLES))
        weights = {_WEIGHT.format(i): x for i, x in enumerate(self._module.weights)}
        names = sorted(stored.get_variable_to_shape_map())
        self._tensors = {x: weights[x] if x in weights else stored.get_tensor(x) for x in names}
        self._graph = (folder / _GRAPH).read_bytes()

    def _write_weights(self, folder: Path) -> None:
        (folder / _GRAPH).write_bytes(self._graph)
        for name in ("variables", "assets"):
            (folder / name).mkdir()
        tf.raw_ops.SaveV2(
            prefix=str(folder / _VARIABLES),
            tensor_names=[*self._tensors],
            shape_and_slices=[""] * len(self._tensors),
            tensors=[*map(tf.convert_to_tensor, self._tensors.values())],
        )


class Snapshot:
    """A loaded snapshot.

    Attributes:
        description: its team, and the environment that it was trained on.
        model: the SavedModel.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """`path` is a snapshot, or a run directory for its latest one."""
        tensorflow_memory.stop_leak_of_tensors()  # A deployed policy may act for months.
        try:
            self.description, self.model = _load(locate(path))
        except (UsageError, FileNotFoundError):
            # A run that is still training may have replaced the files between two reads.
            self.description, self.model = _load(locate(path))

    @property
    def variables(self) -> list[tf.Variable]:
        return list(self.model.weights)

    def initial_memory(self, batch: int) -> ByGroup:
        return self.model.initial_memory(batch)

    def require_sampling(self) -> None:
        if not hasattr(self.model, "sample"):
            raise UsageError(
                "this snapshot was written before Covey could sample from one. `covey resume` on "
                "its run writes it again, and trains no further once the run has ended."
            )

    def actor(
        self,
        batch: int,
        groups: Mapping[str, str],
        rng: np.random.Generator | None = None,
        probabilities: bool = False,
    ) -> Callable[[View], ByGroup]:
        """Returns what maps `[batch, ...]` views to actions, and carries the memory between them.

        `groups` maps the snapshot's `separated` groups to the views'. Its others are absent, and
        do not act. With an `rng` it samples, and may give the choices' `probabilities` instead.
        """
        if rng:
            self.require_sampling()
        memory = self.initial_memory(batch)

        def act(view: View) -> ByGroup:
            nonlocal memory
            actions, memory = self(view, memory, rng, probabilities)
            return actions

        return self.regrouped(act, batch, groups)

    def regrouped(
        self, act: Callable[[View], ByGroup], batch: int, groups: Mapping[str, str]
    ) -> Callable[[View], ByGroup]:
        """Fits what acts on the snapshot's own groups to views of others, as `actor` describes."""
        team = self.description.team
        blank = team.separated().blank_view(batch)[:4]
        members = {name: group.joined or (name,) for name, group in team.groups.items()}

        def field(absent: ByGroup, given: ByGroup) -> ByGroup:
            apart = {
                name: given[groups[name]] if name in groups else x for name, x in absent.items()
            }
            return {
                name: tree.map_structure(lambda *x: np.concatenate(x, 1), *map(apart.get, each))
                for name, each in members.items()
                if each[0] in apart  # Only masked groups have legal masks.
            }

        def act_apart(view: View) -> ByGroup:
            actions = act(View(*map(field, blank, view)))
            apart = {
                member: action
                for name, each in members.items()
                for member, action in zip(each, np.split(actions[name], len(each), 1), strict=True)
            }
            return {name: apart[name] for name in groups}

        return act_apart

    def __call__(
        self,
        view: View,
        memory: ByGroup,
        rng: np.random.Generator | None = None,
        probabilities: bool = False,
    ) -> tuple[ByGroup, ByGroup]:
        """Returns `[batch, agent, ...]` actions in Covey's units, and the next memory.

        `actor` explains the last arguments.
        """
        team, batch = self.description.team, len(tree.flatten(view.present)[0])
        return self.given_noise(
            view, memory, team_noise(team, batch, rng) if rng else {}, probabilities
        )

    def given_noise(
        self, view: View, memory: ByGroup, noise: ByGroup, probabilities: bool = False
    ) -> tuple[ByGroup, ByGroup]:
        """Does as a call does. It samples by any `[batch, agent, action.size]` `noise`."""
        arguments = view.observation, view.legal, view.present, view.first, memory
        team = self.description.team
        results = self.model.sample(*arguments, noise) if noise else self.model.act(*arguments)
        actions = tree.map_structure(np.array, results["unit_action"])
        if probabilities:
            certain = {k: np.array(as_vector(team.groups[k].action, x)) for k, x in actions.items()}
            actions = certain | tree.map_structure(np.array, results.get("probabilities", {}))
        for name, action in actions.items():
            if not np.isfinite(action).all():
                raise NonFiniteError(f"the snapshot gave group {name!r} an action that is NaN")
        return actions, results["memory"]


def _load(folder: Path) -> tuple[SnapshotDescription, Any]:
    description = SnapshotDescription.read(folder)
    require_whole(folder, description)
    try:
        with _plain_name(folder) as name, tf.device("CPU:0"):
            return description, tf.saved_model.load(name)
    except MemoryError:
        raise
    except Exception as error:  # TensorFlow raises half a dozen unrelated types on bad bytes.
        reason = (str(error).strip() or repr(error)).splitlines()[0]
        reason = re.sub(r"/proc/self/fd/\d+/?", "", reason)
        raise UsageError(f"the snapshot {folder} is damaged: {reason}") from error


@contextlib.contextmanager
def _plain_name(folder: Path) -> Iterator[str]:
    """Yields another path to `folder`. TensorFlow reads one like runs/[64,64] as a pattern."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def _as_os_error(error: tf.errors.OpError) -> OSError:
    """TensorFlow keeps only the text of an errno, and callers know a full disk by the number."""
    for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if os.strerror(code) in error.message:
            return OSError(code, os.strerror(code))
    return OSError(errno.EIO, error.message)


def _standalone(policy: Policy) -> tf.Module:
    """Wraps a policy in a module that holds only variables and functions."""
    view, memory = policy.spec.blank_view(1), policy.initial_memory(1)
    noise = team_noise(policy.spec, 1, None)

    # Both functions call this one, so that the networks are traced only once.
    @functools.partial(tf.function, autograph=False)
    def decide(seen: View, memory: ByGroup, noise: ByGroup) -> Nest:
        outputs, memory = policy.sampled(seen, memory, noise)
        return (policy.greedy(seen, outputs), memory), policy.drawn(seen, outputs, memory, noise)

    def results(unit: ByGroup, memory: ByGroup) -> dict[str, ByGroup]:
        groups = policy.spec.groups
        action = {name: _in_environment_units(groups[name].action, unit[name]) for name in unit}
        return {"action": action, "unit_action": unit, "memory": memory}

    def act(
        observation: ByGroup, legal: ByGroup, present: ByGroup, first: ByGroup, memory: ByGroup
    ) -> dict[str, ByGroup]:
        zeros = {k: tf.zeros_like(x, tf.float32)[..., None] + noise[k] for k, x in present.items()}
        return results(*decide(View(observation, legal, present, first), memory, zeros)[0])

    def sample(*arguments: ByGroup) -> dict[str, ByGroup]:
        unit, probabilities, memory = decide(View(*arguments[:4]), *arguments[4:])[1]
        return results(unit, memory) | {"probabilities": probabilities}

    def initial_memory(batch: tf.Tensor) -> ByGroup:
        return tree.map_structure(lambda one: tf.repeat(one, batch, axis=0), memory)

    signature = tree.map_structure(
        lambda one: tf.TensorSpec((None, *one.shape[1:]), one.dtype),
        [view.observation, view.legal, view.present, view.first, memory, noise],
    )
    module = tf.Module()
    module.weights = list(policy.variables)
    module.act = tf.function(act, input_signature=signature[:-1], autograph=False)
    module.sample = tf.function(sample, input_signature=signature, autograph=False)
    count = [tf.TensorSpec((), tf.int32)]
    module.initial_memory = tf.function(initial_memory, input_signature=count, autograph=False)
    return module


def _in_environment_units(spec: ActionSpec, unit: tf.Tensor) -> Nest:
    """Maps `[batch, agent, n]` in Covey's units to a nest of `[batch, agent, *part.shape]`."""
    numbers, chosen = split_action(spec, unit)
    if spec.box:
        centre, reach, low, high = (tf.constant(x, tf.float32) for x in box_scaling(spec.box))
        numbers = centre + reach * numbers
        # Not `clip_by_value`, which turns a NaN into a bound where the caller compiles with XLA.
        numbers = tf.where(numbers < low, low, tf.where(numbers > high, high, numbers))
    if spec.discrete:
        chosen += spec.discrete.start
    shares = zip(spec.parts, by_part(spec, numbers, chosen), strict=True)
    arrays = [tf.reshape(x, [-1, unit.shape[1], *part.shape]) for part, x in shares]
    return _with_text_keys(nested(spec.parts, arrays))


def _with_text_keys(nest: Nest) -> Nest:
    """A SavedModel holds no others."""
    if isinstance(nest, dict):
        return {str(key): _with_text_keys(part) for key, part in nest.items()}
    return tuple(map(_with_text_keys, nest)) if isinstance(nest, tuple) else nest
