"""A snapshot's arguments and results as flat, named arrays: what servers and exported files use."""

import collections
import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from anyascii import anyascii

from covey import nests
from covey.environments.actions import by_part
from covey.environments.conversion import Seat, part_of
from covey.networks.actions import as_vector, split_action
from covey.specs import ActionSpec, TeamSpec
from covey.types import Array, ByGroup, View


@dataclasses.dataclass(frozen=True)
class Port:
    """One input or output.

    Attributes:
        name: of lower-case ASCII letters, digits and underscores, which every runtime takes.
        field: what it is of, such as "observation". docs/export.md lists them.
        group: whose it is.
        path: the keys and places that lead to it in a Dict or Tuple space.
        shape: without the batch axis.
        dtype: the name of its NumPy type.
    """

    name: str
    field: str
    group: str
    path: nests.Path
    shape: tuple[int, ...]
    dtype: str


class Signature:
    """The ports of a team, `[batch, agent, ...]`, or of one agent, `[batch, ...]`.

    Attributes:
        team: all that the snapshot acts for.
        sample: whether it takes noise, and draws its actions.
        seat: the agent that acts alone, if any.
        inputs: its ports, by group.
        outputs: likewise.
    """

    def __init__(
        self,
        team: TeamSpec,
        memory: ByGroup,
        sample: bool = False,
        seat: Seat | None = None,
        stand_ins: Mapping[str, str] | None = None,
    ) -> None:
        """`memory` is `[1, agent, ...]`. `stand_ins` replace the dtypes that a runtime lacks."""
        self.team, self.sample, self.seat = team, sample, seat
        self._stand_ins = stand_ins or {}
        self._blank = self._fields(team.blank_view(1), nests.mapped(np.array, memory), None)
        self._taken: set[str] = set()
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []
        for name in [seat.group_name] if seat else team.groups:
            self._add_ports(name)

    def function(self, model: Any) -> Any:
        """Returns a `tf.function` from the inputs to the outputs by name.

        `model` has a snapshot's `act` and `sample`.
        """

        def serve(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
            given = dict(zip(self.inputs, tensors, strict=True))
            results = (model.sample if self.sample else model.act)(*self._arguments(given))
            return {x.name: self.own(self._result(x, results)) for x in self.outputs}

        specs = [tf.TensorSpec((None, *x.shape), x.dtype, x.name) for x in self.inputs]
        return tf.function(serve, input_signature=specs, autograph=False)

    def feed(self, view: View, memory: ByGroup, noise: ByGroup) -> dict[str, np.ndarray]:
        """Returns the inputs by name, for a `[batch, ...]` view and what `Snapshot` takes."""
        fields = self._fields(view, memory, noise)
        return {
            x.name: np.array(self.own(part_of(fields[x.field][x.group], x.path)), order="C")
            for x in self.inputs
        }

    def own(self, values: Array) -> Array:
        """Maps `[batch, agent, ...]` to a port's shape."""
        return values[:, self.seat.column] if self.seat else values

    def _add_ports(self, name: str) -> None:
        group, remembers = self.team.groups[name], name in self._blank["memory"]
        unused = ["present"] * bool(self.seat) + ["first"] * (not remembers)
        for field, by_group in self._blank.items():
            if name in by_group and field not in unused:
                for path, blank in nests.leaves_with_path(by_group[name]):
                    self.inputs.append(self._port(field, name, path, blank.shape[2:], blank.dtype))
        for part in group.action.parts:
            path = tuple(str(x[0]) if isinstance(x, tuple) else x for x in part.path)
            self.outputs.append(self._port("action", name, path, part.shape, part.dtype))
        if self.sample and (discrete := group.action.discrete):
            self.outputs.append(self._port("probabilities", name, (), (discrete.size,), "float32"))
        for path, blank in nests.leaves_with_path(self._blank["memory"].get(name, ())):
            self.outputs.append(self._port("next_memory", name, path, blank.shape[2:], blank.dtype))

    def _port(
        self, field: str, group: str, path: nests.Path, shape: tuple[int, ...], dtype: Any
    ) -> Port:
        words = [field, *map(str, path)] if self.seat else [group, field, *map(str, path)]
        name = plain = "_".join(re.findall("[a-z0-9]+", anyascii(" ".join(words)).lower()))
        for count in range(2, len(self._taken) + 2):
            name = f"{plain}_{count}" if name in self._taken else name
        self._taken.add(name)
        agents = () if self.seat else (self.team.groups[group].size,)
        dtype = np.dtype(dtype).name
        return Port(name, field, group, path, (*agents, *shape), self._stand_ins.get(dtype, dtype))

    def _fields(self, view: View, memory: ByGroup, noise: ByGroup | None) -> dict[str, ByGroup]:
        """Returns `[batch, agent, ...]` nests by field and group. Without `noise`, it has zeros."""
        fields = dict(zip(View._fields[:4], view, strict=False)) | {"memory": memory}
        noises: dict[str, ByGroup] = collections.defaultdict(dict)
        for name, group in self.team.groups.items() if self.sample else ():
            both = noise[name] if noise else np.zeros((1, group.size, group.action.size), "f4")
            if box := group.action.box:
                noises["normal_noise"][name] = both[..., : box.size]
            if discrete := group.action.discrete:
                noises["gumbel_noise"][name] = both[..., -discrete.size :]
        return fields | noises

    def _arguments(self, given: Mapping[Port, tf.Tensor]) -> list[ByGroup]:
        """Returns those of `act` or `sample`. Beside an agent that acts alone, all are absent."""
        tensors = {(x.field, x.group, x.path): tensor for x, tensor in given.items()}
        batch = tf.shape(given[self.inputs[0]])[0]

        def argument(place: nests.Path, blank: np.ndarray) -> tf.Tensor:
            field, group, *path = place
            ones = [1] * (blank.ndim - 2)
            if (tensor := tensors.get((field, group, tuple(path)))) is not None:
                # Nothing reads what stands in the places of the absent.
                return tf.tile(tensor[:, None], [1, blank.shape[1], *ones]) if self.seat else tensor
            if self.seat and (field, group) == ("present", self.seat.group_name):
                blank = np.arange(blank.shape[1])[None] == self.seat.column
            return tf.tile(blank, [batch, 1, *ones])

        fields = nests.mapped_with_path(argument, self._blank)
        arguments = [x for field, x in fields.items() if not field.endswith("_noise")]
        if self.sample:
            kinds = [fields.get(x, {}) for x in ("normal_noise", "gumbel_noise")]
            arguments.append(
                {k: tf.concat([x[k] for x in kinds if k in x], -1) for k in self.team.groups}
            )
        return arguments

    def _result(self, port: Port, results: Mapping[str, ByGroup]) -> tf.Tensor:
        """Returns `[batch, agent, ...]`."""
        name, spec = port.group, self.team.groups[port.group].action
        if port.field == "next_memory":
            return part_of(results["memory"][name], port.path)
        if port.field == "probabilities":
            if name in results["probabilities"]:
                return results["probabilities"][name]
            assert spec.discrete  # A Q-learner is certain of its choice.
            return as_vector(spec.discrete, split_action(spec, results["unit_action"][name])[1])
        action = tf.cast(part_of(results["action"][name], port.path), port.dtype)
        if port.dtype == "float64":  # Such a Box may hold no float32 at all.
            own = [x for x in self.outputs if (x.field, x.group) == ("action", name)]
            low, high = _bounds_of_part(spec, own.index(port))
            action = tf.where(action < low, low, tf.where(action > high, high, action))
        return action


def _bounds_of_part(spec: ActionSpec, index: int) -> list[np.ndarray]:
    """Returns the lower and the upper ones, as float64 in the part's shape."""
    assert spec.box
    shares = (by_part(spec, np.array(x), np.zeros(0)) for x in (spec.box.low, spec.box.high))
    return [x[index].reshape(spec.parts[index].shape) for x in shares]
