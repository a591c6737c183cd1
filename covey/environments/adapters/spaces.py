"""Between Gymnasium's spaces and Covey's specs."""

from typing import Any

import numpy as np
from gymnasium import spaces

from covey.environments.conversion import MASK_KEY
from covey.errors import UsageError
from covey.specs import ActionSpec, ArraySpec, BoxAction, DiscreteAction
from covey.types import Nest

MAX_OPTIONS = 65_536  # In one action or one array of categories: each becomes a one-hot entry.


def observation_spec(space: Any, agent: str, masked: bool) -> Nest:
    """Returns what the networks read. A mask travels apart, unless it is all that there is."""
    field = f"agent {agent!r}: observation"
    if masked and declares_mask(space) and len(space) > 1:
        space = spaces.Dict({key: part for key, part in space.items() if key != MASK_KEY})
    return _nest_spec(space, field)


def declares_mask(space: Any) -> bool:
    return isinstance(space, spaces.Dict) and MASK_KEY in space.spaces


def action_spec(space: Any, agent: str) -> ActionSpec:
    """Returns the spec of an action space, as yet unmasked."""
    field = f"agent {agent!r}: action"
    if isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.low.size:
        return BoxAction(space.shape, _flat(space.low), _flat(space.high))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return DiscreteAction(*_options(space, field))
    if isinstance(space, spaces.MultiBinary):
        size = int(np.prod(space.shape))
        return DiscreteAction(space.shape, (2,) * size, (0,) * size)
    if isinstance(space, spaces.Box) and space.low.size:  # Whole numbers: each is an option.
        low, high = (tuple(map(int, _flat(bound))) for bound in (space.low, space.high))
        choices = tuple(top - bottom + 1 for bottom, top in zip(low, high, strict=True))
        _require_few(choices, field)
        return DiscreteAction(space.shape, choices, low)
    raise _unserved(space, field, "one Box, Discrete, MultiDiscrete or MultiBinary")


def as_element(space: Any, action: np.ndarray) -> Any:
    """Returns a new element of `space` from an `action` of `space.shape` in its units."""
    if isinstance(space, spaces.Discrete):
        return space.dtype.type(action)
    element = np.array(action, space.dtype)
    if element.dtype.kind == "f" and element.dtype != np.float32:  # The cast may cross a bound.
        np.clip(element, space.low, space.high, out=element)
    return element


def _nest_spec(space: Any, field: str) -> Nest:
    if isinstance(space, spaces.Dict) and len(space):
        parts = {str(key): part for key, part in space.items()}
        return {key: _nest_spec(parts[key], f"{field}[{key!r}]") for key in sorted(parts)}
    if isinstance(space, spaces.Tuple) and len(space):
        return tuple(_nest_spec(part, f"{field}[{i}]") for i, part in enumerate(space.spaces))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        shape, categories, start = _options(space, field)
        return ArraySpec(shape, "int32", categories, start)
    if isinstance(space, spaces.MultiBinary):
        return ArraySpec(space.shape)
    if isinstance(space, spaces.Box) and space.low.size:
        # A table of small counts is no picture.
        rank = len(space.shape)
        image = space.dtype == np.uint8 and (rank > 2 or (rank == 2 and space.high.max() == 255))
        return ArraySpec(space.shape, "uint8" if image else "float32")
    raise _unserved(space, field, "Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple")


def _options(space: Any, field: str) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
    """Returns the shape of a Discrete or MultiDiscrete, and each element's count and start."""
    counts = _flat(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    _require_few(counts, field)
    return space.shape, counts, _flat(space.start)


def _flat(values: Any) -> tuple[Any, ...]:
    return tuple(np.ravel(values).tolist())


def _require_few(counts: tuple[int, ...], field: str) -> None:
    if sum(counts) > MAX_OPTIONS:
        raise UsageError(
            f"{field} has {sum(counts):,} options, and the limit is {MAX_OPTIONS:,}. "
            "Declare it as a Box of floats, or split it into several smaller choices."
        )


def _unserved(space: Any, field: str, served: str) -> UsageError:
    if type(space).__module__.startswith("gym."):
        return UsageError(f"{field} has a space of the old gym package. Use gymnasium.spaces.")
    return UsageError(
        f"{field} has the space {space!r}, which Covey cannot serve. "
        f"Wrap the environment so that it is {served}, and not empty."
    )
