"""Between one environment's own data and Covey's arrays, going by the spec alone."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from covey.errors import UsageError, unknown_name
from covey.specs import ActionSpec, ArraySpec, BoxAction, DiscreteAction, GroupSpec, TeamSpec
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
            if legal.any():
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
        seat: an agent with discrete actions.
        mask: `[action.size]`, or one `[options]` array per choice, as Gymnasium has it.
    """
    action = seat.group.action
    assert isinstance(action, DiscreteAction)
    flat = _flattened(mask)
    if flat.dtype.kind not in "biuf" or flat.size != action.size or np.any(flat != (flat != 0)):
        raise UsageError(
            f"agent {seat.agent!r}: {MASK_KEY} is {_brief(mask)}. Give {action.size} values, "
            "1 for each legal option and 0 for the others."
        )
    ends = np.cumsum(action.choices)
    places = [slice(end - count, end) for end, count in zip(ends, action.choices, strict=True)]
    return [(place, flat[place] != 0) for place in places]


def checked_array(spec: ArraySpec, value: Any, field: str) -> np.ndarray:
    """Returns `value` as an array of `spec.shape` that `spec.dtype` can hold.

    The bounds of quantities go unchecked: many environments overstep theirs, to no harm.
    """
    try:
        array = np.asarray(value)
    except ValueError:
        raise _contradiction(field, "is ragged", f"shape {spec.shape}") from None
    if array.dtype.kind not in "biuf":
        raise _contradiction(field, f"is {_brief(value)}", "numbers")
    if array.shape != spec.shape:
        if array.size != 1 or np.prod(spec.shape) != 1:
            raise _contradiction(field, f"has shape {array.shape}", f"shape {spec.shape}")
        array = array.reshape(spec.shape)
    if spec.dtype == "int32":
        _require_whole(array, np.array(spec.start), np.add(spec.start, spec.categories) - 1, field)
    elif spec.dtype == "uint8" and array.dtype != np.uint8:
        _require_whole(array, np.array(0), np.array(255), field)
    return array


def to_environment(action_spec: ActionSpec, actions: np.ndarray) -> np.ndarray:
    """Returns actions in the environment's units and inside its space, as `[..., *shape]`.

    Args:
        action_spec: what the agents can do.
        actions: float `[..., size]` from -1 to 1, or int `[..., len(choices)]` counted from 0.
            Where a Box is unbounded there is no scale, and the number passes as it is.
    """
    actions = np.asarray(actions)
    shape = (*actions.shape[:-1], *action_spec.shape)
    if isinstance(action_spec, DiscreteAction):
        return (actions + np.array(action_spec.start, np.int64)).reshape(shape)
    centre, reach, low, high = box_scaling(action_spec)
    scaled = (centre + reach * actions).astype(np.float32)
    return np.minimum(np.maximum(scaled, low), high).reshape(shape)


def from_environment(seat: Seat, action: Any, legal: np.ndarray | None) -> np.ndarray:
    """Returns one action as `[n]` in Covey's units, and refuses one that may not be taken.

    Args:
        seat: who takes it.
        action: of the space's shape, in the environment's units. A Box's is clipped to its bounds.
        legal: bool `[action.size]`, for masked actions.
    """
    spec, field = seat.group.action, f"the action for agent {seat.agent!r}"
    if isinstance(spec, DiscreteAction):
        space = ArraySpec(spec.shape, "int32", spec.choices, spec.start)
        chosen = checked_array(space, action, field).ravel().astype(np.int32) - spec.start
        if legal is not None and not legal[np.cumsum((0, *spec.choices[:-1])) + chosen].all():
            raise UsageError(f"{field} is {_brief(action)}, which its {MASK_KEY} forbids.")
        return chosen
    values = checked_array(ArraySpec(spec.shape), action, field).ravel()
    if not np.isfinite(values).all():
        raise UsageError(f"{field} is {_brief(action)}, which is not finite.")
    centre, reach, low, high = box_scaling(spec)
    return (np.clip(values, low, high) - centre) / np.where(reach > 0, reach, 1)


@functools.lru_cache(maxsize=256)
def box_scaling(spec: BoxAction) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns the centre, the half-width and the float32 bounds, each `[size]`."""
    low, high = np.array(spec.low), np.array(spec.high)
    bounded = np.isfinite(low) & np.isfinite(high)
    start, end = np.where(bounded, low, -1.0), np.where(bounded, high, 1.0)
    # Round inwards, as the nearest float32 may lie outside a float64 space.
    low32, high32 = low.astype(np.float32), high.astype(np.float32)
    low32 = np.where(low32 < low, np.nextafter(low32, np.float32(np.inf)), low32)
    high32 = np.where(high32 > high, np.nextafter(high32, np.float32(-np.inf)), high32)
    return (start + end) / 2, (end - start) / 2, low32, high32


def _write_nest(spec: Nest, target: Nest, at: tuple[int, int], value: Any, field: str) -> None:
    if isinstance(spec, ArraySpec):
        target[at] = checked_array(spec, value, field)
    elif isinstance(spec, Mapping):
        if not isinstance(value, Mapping):
            raise _contradiction(field, f"is {_brief(value)}", f"a dict of {list(spec)}")
        parts = {str(key): part for key, part in value.items()}
        if parts.keys() - {MASK_KEY} != spec.keys() - {MASK_KEY} or spec.keys() - parts.keys():
            raise _contradiction(field, f"has the keys {list(parts)}", f"the keys {list(spec)}")
        for key in spec:
            _write_nest(spec[key], target[key], at, parts[key], f"{field}[{key!r}]")
    else:
        is_sequence = isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0
        if not is_sequence or len(value) != len(spec):
            raise _contradiction(field, f"is {_brief(value)}", f"a tuple of {len(spec)}")
        for i, part in enumerate(value):
            _write_nest(spec[i], target[i], at, part, f"{field}[{i}]")


def _require_whole(array: np.ndarray, low: np.ndarray, high: np.ndarray, field: str) -> None:
    """Refuses an `array` of any shape outside bounds that are scalars or `[array.size]`."""
    flat, low, high = np.broadcast_arrays(array.ravel(), low, high)
    wrong = (flat < low) | (flat > high) | (flat != np.floor(flat))
    if wrong.any():
        i = wrong.argmax()
        raise _contradiction(field, f"holds {flat[i]}", f"whole numbers from {low[i]} to {high[i]}")


def _flattened(mask: Any) -> np.ndarray:
    if isinstance(mask, tuple | list) and len(mask) and not np.isscalar(mask[0]):
        return np.concatenate([_flattened(part) for part in mask])
    return np.ravel(mask)


def _brief(value: Any) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 else f"{text[:57]}..."


def _contradiction(field: str, found: str, declared: str) -> UsageError:
    return UsageError(
        f"{field} {found}, but its space declares {declared}. Correct the space, or the value."
    )
