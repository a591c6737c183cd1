"""Between one environment's own data and Covey's arrays, going by the spec alone."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from covey.errors import UsageError, unknown_name
from covey.specs import (
    ActionSpec,
    ArraySpec,
    BoxAction,
    DiscreteAction,
    GroupSpec,
    TeamSpec,
    one_if_alike,
)
from covey.types import Nest, View

MASK_KEY = "action_mask"


class Seat(NamedTuple):
    """An agent's place in the team's arrays."""

    agent: str
    group_name: str
    column: int
    group: GroupSpec


def seats_of(spec: TeamSpec) -> dict[str, Seat]:
    """Returns every agent's seat, by its id as text."""
    return {
        agent: Seat(agent, name, column, group)
        for name, group in spec.groups.items()
        for column, agent in enumerate(group.agents)
    }


def view_from_dicts(
    spec: TeamSpec, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None
) -> View:
    """Returns a view of `[1, agent, ...]` from PettingZoo-style dicts, keyed by agent id.

    Agents without an observation are absent. The dicts do not say whose life has just begun, so
    `first` is false; nor do they hold the state, which is zero.
    """
    seats = seats_of(spec)
    view = spec.blank_view(1)
    for agent, observation in observations.items():
        if str(agent) not in seats:
            raise unknown_name("agent", str(agent), seats)
        seat = seats[str(agent)]
        if seat.group.masked and infos is None and find_mask(observation, None) is None:
            raise UsageError(
                f"agent {seat.agent!r} has masked actions, but its observation holds no "
                f"{MASK_KEY!r}. Pass the environment's infos too."
            )
        write_agent(view, 0, seat, observation, (infos or {}).get(agent))
    return view


def write_agent(view: View, copy: int, seat: Seat, observation: Any, info: Any) -> None:
    """Checks what one agent perceives and copies it into `view`, of `[batch, agent, ...]`.

    A choice with no legal option, as is usual in a last observation, is left all legal.
    """
    name, at = seat.group_name, (copy, seat.column)
    field = f"agent {seat.agent!r}: observation"
    _write_nest(seat.group.observation, view.observation[name], at, observation, field)
    view.present[name][at] = True
    if seat.group.masked and (mask := find_mask(observation, info)) is not None:
        for options, legal in mask_by_choice(seat, mask):
            if np.count_nonzero(legal):  # Several times as quick as `any`.
                view.legal[name][at][options] = legal


def find_mask(observation: Any, info: Any) -> Any:
    """Returns the action mask from either of the places where PettingZoo allows it, or None."""
    for holder in (observation, info):
        if isinstance(holder, Mapping) and holder.get(MASK_KEY) is not None:
            return holder[MASK_KEY]
    return None


def mask_by_choice(seat: Seat, mask: Any) -> list[tuple[slice, np.ndarray]]:
    """Returns each choice's place in the joined mask, and its bool `[options]` of legal ones.

    Args:
        seat: an agent whose action has choices.
        mask: one array for all their options, or what the `sample` of Gymnasium's space takes.
    """
    action = seat.group.action.discrete
    assert action
    flat = _joined_mask(seat.group.action, mask)
    legal = flat.astype(bool) if flat.dtype.kind in "biuf" else None
    if legal is None or flat.size != action.size or np.count_nonzero(flat != legal):
        raise UsageError(
            f"agent {seat.agent!r}: {MASK_KEY} is {brief(mask)}. Give {action.size} values, 1 for "
            "each legal option and 0 for the others, or a mask as its space's sample() takes it."
        )
    return [(place, legal[place]) for place in action.places]


def part_of(nest: Any, path: tuple[Any, ...]) -> Any:
    """Follows a `Part`'s path. It raises `LookupError` or `TypeError` where that leads nowhere."""
    for step in path:
        if nest is not None:
            nest = nest[step[0] if isinstance(step, tuple) else step]
    return nest


def checked_array(spec: ArraySpec, value: Any, field: str) -> np.ndarray:
    """Returns `value` as an array of `spec.shape` that `spec.dtype` can hold.

    The bounds of quantities go unchecked: many environments overstep theirs, to no harm.
    """
    try:
        array = np.asarray(value)
    except ValueError:
        raise _contradiction(field, "is ragged", f"shape {spec.shape}") from None
    if array.dtype.kind not in "biuf":
        raise _contradiction(field, f"is {brief(value)}", "numbers")
    if array.shape != spec.shape:
        if array.size != 1 or np.prod(spec.shape) != 1:
            raise _contradiction(field, f"has shape {array.shape}", f"shape {spec.shape}")
        array = array.reshape(spec.shape)
    if spec.dtype == "int32":
        _require_whole(array, np.array(spec.start), np.add(spec.start, spec.categories) - 1, field)
    elif spec.dtype == "uint8" and array.dtype != np.uint8:
        _require_whole(array, np.array(0), np.array(255), field)
    return array


def to_environment(action_spec: BoxAction | DiscreteAction, actions: np.ndarray) -> np.ndarray:
    """Returns actions in the environment's units and inside its space, as `[..., *shape]`.

    Args:
        action_spec: what the agents can do.
        actions: float `[..., size]` in Covey's units, or int `[..., len(choices)]` counted from 0.
    """
    actions = np.asarray(actions)
    shape = (*actions.shape[:-1], *action_spec.shape)
    if isinstance(action_spec, DiscreteAction):
        return (actions + np.array(action_spec.start, np.int64)).reshape(shape)
    centre, reach, low, high = _broadcast_scaling(action_spec)
    scaled = (centre + reach * actions).astype(np.float32)
    return np.minimum(np.maximum(scaled, low), high).reshape(shape)


@functools.lru_cache(maxsize=256)
def box_scaling(spec: BoxAction) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns what 0 stands for, what 1 adds to that, and the float32 bounds, each `[size]`."""
    low, high = np.array(spec.low), np.array(spec.high)
    start, end = (np.where(np.isfinite(x), x, 0.0) for x in (low, high))
    centre = (start + end) / np.maximum(spec.bounds, 1)
    reach = np.where(spec.bounds == 2, (end - start) / 2, np.where(np.isfinite(high), -1.0, 1.0))
    # Round inwards, as the nearest float32 may lie outside a float64 space.
    low32, high32 = low.astype(np.float32), high.astype(np.float32)
    low32 = np.where(low32 < low, np.nextafter(low32, np.float32(np.inf)), low32)
    high32 = np.where(high32 > high, np.nextafter(high32, np.float32(-np.inf)), high32)
    return centre, reach, low32, high32


@functools.lru_cache(maxsize=256)
def _broadcast_scaling(spec: BoxAction) -> tuple[np.ndarray, ...]:
    return tuple(map(one_if_alike, box_scaling(spec)))


def _write_nest(spec: Nest, target: Nest, at: tuple[int, int], value: Any, field: str) -> None:
    if isinstance(spec, ArraySpec):
        target[at] = checked_array(spec, value, field)
    elif isinstance(spec, Mapping):
        if not isinstance(value, Mapping):
            raise _contradiction(field, f"is {brief(value)}", f"a dict of {list(spec)}")
        parts = {str(key): part for key, part in value.items()}
        if parts.keys() - {MASK_KEY} != spec.keys() - {MASK_KEY} or spec.keys() - parts.keys():
            raise _contradiction(field, f"has the keys {list(parts)}", f"the keys {list(spec)}")
        for key in spec:
            _write_nest(spec[key], target[key], at, parts[key], f"{field}[{key!r}]")
    else:
        is_sequence = isinstance(value, (tuple, list)) or getattr(value, "ndim", 0) > 0
        if not is_sequence or len(value) != len(spec):
            raise _contradiction(field, f"is {brief(value)}", f"a tuple of {len(spec)}")
        for i, part in enumerate(value):
            _write_nest(spec[i], target[i], at, part, f"{field}[{i}]")


def _require_whole(array: np.ndarray, low: np.ndarray, high: np.ndarray, field: str) -> None:
    """Refuses an `array` of any shape outside bounds that are scalars or `[array.size]`."""
    flat, low, high = np.broadcast_arrays(array.ravel(), low, high)
    wrong = (flat < low) | (flat > high) | (flat != np.floor(flat))
    if wrong.any():
        i = wrong.argmax()
        raise _contradiction(field, f"holds {flat[i]}", f"whole numbers from {low[i]} to {high[i]}")


def _joined_mask(spec: ActionSpec, mask: Any) -> np.ndarray:
    """Returns a flat array, which is a valid mask only if `mask` is."""
    assert spec.discrete
    parts, choices, found = [x for x in spec.parts if x.space != "Box"], spec.discrete.choices, []
    # A lone Discrete's mask, the usual kind, needs none of the reading below.
    if (parts[0].path or parts[0].space == "Discrete") and _is_flat(mask):
        return np.ravel(mask)
    for part in parts:
        own, choices = choices[: part.size], choices[part.size :]
        try:
            flat = _flattened(part_of(mask, part.path), own)
        except (LookupError, TypeError):
            return np.zeros(0)
        if (
            part.space == "MultiBinary"
            and flat.size == part.size
            and np.isin(flat, (0, 1, 2)).all()
        ):
            flat = np.stack([flat != 1, flat != 0], axis=-1).ravel()  # 2 leaves a bit free.
        if flat.size != sum(own):
            return np.zeros(0)
        found.append(flat)
    return np.concatenate(found)


def _is_flat(mask: Any) -> bool:
    if isinstance(mask, (tuple, list)):
        return all(map(np.isscalar, mask))
    return isinstance(mask, np.ndarray)


def _flattened(mask: Any, choices: tuple[int, ...]) -> np.ndarray:
    """None, for all these `choices` or for one of them, forbids nothing."""
    if mask is None:
        return np.ones(sum(choices), bool)
    if _is_flat(mask) or not isinstance(mask, (tuple, list)):
        return np.ravel(mask)
    each = len(choices) // len(mask)
    shares = (choices[i * each : (i + 1) * each] for i in range(len(mask)))
    return np.concatenate([_flattened(part, share) for part, share in zip(mask, shares)])


def brief(value: Any) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 else f"{text[:57]}..."


def _contradiction(field: str, found: str, declared: str) -> UsageError:
    return UsageError(
        f"{field} {found}, but its space declares {declared}. Correct the space, or the value."
    )
