"""Between actions in Covey's units and the elements of an environment's own space."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey.environments.conversion import (
    MASK_KEY,
    Seat,
    box_scaling,
    brief,
    checked_array,
    part_of,
    to_environment,
)
from covey.errors import UsageError
from covey.specs import ActionSpec, ArraySpec, Part, joined_action, split_action
from covey.types import Array, Nest


def in_parts(spec: ActionSpec, actions: np.ndarray) -> list[np.ndarray]:
    """Returns `[..., *part.shape]` for each of the spec's parts, in its dtype and its bounds.

    `actions` are `[..., n]`, in Covey's units.
    """
    numbers, chosen = split_action(spec, np.asarray(actions))
    if spec.box:
        numbers = to_environment(spec.box, numbers).reshape(numbers.shape)
        if any(part.dtype == "float64" for part in spec.parts):  # It may hold no float32 at all.
            numbers = np.clip(numbers, spec.box.low, spec.box.high)
    if spec.discrete:
        chosen = to_environment(spec.discrete, chosen).reshape(chosen.shape)
    shares = zip(spec.parts, by_part(spec, numbers, chosen))
    return [x.reshape((*x.shape[:-1], *part.shape)).astype(part.dtype) for part, x in shares]


def by_part(spec: ActionSpec, numbers: Array, chosen: Array) -> list[Array]:
    """Shares `[..., numbers]` and `[..., choices]` out, as `[..., part.size]` for each part."""
    left, shares = {True: numbers, False: chosen}, []
    for part in spec.parts:
        kind = part.space == "Box"
        shares.append(left[kind][..., : part.size])
        left[kind] = left[kind][..., part.size :]
    return shares


def element_at(spec: ActionSpec, arrays: Sequence[np.ndarray], at: tuple[int, ...]) -> Any:
    """Returns a new element of the space, from the index `at` of what `in_parts` gave."""
    pairs = zip(spec.parts, arrays)
    values = [x[at] if part.space == "Discrete" else np.array(x[at]) for part, x in pairs]
    return nested(spec.parts, values)


def nested(parts: Sequence[Part], values: Sequence[Any], depth: int = 0) -> Nest:
    """Puts a value for each part into the dicts and tuples that their paths describe."""
    if len(parts[0].path) == depth:
        return values[0]
    children = {}
    for step in dict.fromkeys(part.path[depth] for part in parts):
        own = [i for i, part in enumerate(parts) if part.path[depth] == step]
        children[step] = nested([parts[i] for i in own], [values[i] for i in own], depth + 1)
    if isinstance(parts[0].path[depth], tuple):
        return {key: child for (key,), child in children.items()}
    return tuple(children.values())


def from_environment(seat: Seat, action: Any, legal: np.ndarray | None) -> np.ndarray:
    """Returns one action as `[n]` in Covey's units, and refuses one that may not be taken.

    Args:
        seat: who takes it.
        action: an element of its space. A Box's is clipped to its bounds.
        legal: bool `[options]`, for masked actions.
    """
    spec, field = seat.group.action, f"the action for agent {seat.agent!r}"
    found: dict[bool, list[np.ndarray]] = {True: [], False: []}
    for part in spec.parts:
        name = field + path_text(part.path)
        try:
            value = part_of(action, part.path)
        except (LookupError, TypeError):
            raise UsageError(
                f"{field} is {brief(action)}, with no {path_text(part.path)}."
            ) from None
        found[part.space == "Box"].append(checked_array(ArraySpec(part.shape), value, name).ravel())
    units = []
    if spec.box:
        values = np.concatenate(found[True])
        if not np.isfinite(values).all():
            raise UsageError(f"{field} is {brief(action)}, which is not finite.")
        centre, reach, low, high = box_scaling(spec.box)
        units.append((np.clip(values, low, high) - centre) / np.where(reach != 0, reach, 1))
    if spec.discrete:
        choices, start = spec.discrete.choices, spec.discrete.start
        space = ArraySpec((len(choices),), "int32", choices, start)
        chosen = checked_array(space, np.concatenate(found[False]), field).astype(np.int32) - start
        if legal is not None and not legal[np.cumsum((0, *choices[:-1])) + chosen].all():
            raise UsageError(f"{field} is {brief(action)}, which its {MASK_KEY} forbids.")
        units.append(chosen)
    return joined_action(units)


def path_text(path: tuple[Any, ...]) -> str:
    return "".join(f"[{step[0] if isinstance(step, tuple) else step!r}]" for step in path)
