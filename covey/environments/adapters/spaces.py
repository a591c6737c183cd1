"""From Gymnasium's spaces to Covey's specs.

Spaces are known by the names of their classes, so that every version of Gymnasium and Gym serves.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from covey.environments.actions import path_text
from covey.environments.conversion import MASK_KEY
from covey.errors import UsageError
from covey.specs import ActionSpec, ArraySpec, BoxAction, DiscreteAction, MixedAction, Part
from covey.types import Nest

MAX_OPTIONS = 65_536  # In one action or one array of categories: each becomes a one-hot entry.
_NO_BOUND = 1e30  # Many write float32's largest number where they mean that there is none.
_SERVED = "Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple"


@dataclasses.dataclass
class Box:
    """Stands in for Gymnasium's where a library has no spaces. The bounds have its shape."""

    low: np.ndarray
    high: np.ndarray

    def __post_init__(self) -> None:
        self.shape, self.dtype = self.low.shape, self.low.dtype

    @classmethod
    def of(cls, low: Any, high: Any, shape: tuple[int, ...], dtype: Any) -> Box:
        return cls(np.full(shape, low, dtype), np.full(shape, high, dtype))


@dataclasses.dataclass
class Discrete:
    """Likewise."""

    n: int
    dtype: Any = "int64"
    shape: tuple[()] = ()


def kind_of(space: Any) -> str | None:
    """Returns which of Gymnasium's classes it is. A plain dict or list of spaces is one too."""
    if isinstance(space, (dict, list, tuple)):
        return "Dict" if isinstance(space, dict) else "Tuple"
    return next((cls.__name__ for cls in type(space).__mro__ if cls.__name__ in _SERVED), None)


def parts_of(space: Any) -> Any:
    """Returns the mapping of a Dict space, or the sequence of a Tuple."""
    return getattr(space, "spaces", space)


def observation_spec(space: Any, agent: str, masked: bool) -> Nest:
    """Returns what the networks read. A mask travels apart, unless it is all that there is."""
    field = f"agent {agent!r}: observation"
    if masked and declares_mask(space) and len(parts_of(space)) > 1:
        space = {key: part for key, part in parts_of(space).items() if key != MASK_KEY}
    return _nest_spec(space, field)


def observation_bounds(space: Any) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """Yields each Box's path in the spec, and its two bounds: as scalars, where that will do."""
    for path, leaf in _leaves(space):
        if kind_of(leaf) == "Box":
            keys = tuple(str(x[0]) if isinstance(x, tuple) else x for x in path)
            yield keys, tuple(x if x.min() < x.max() else x.min() for x in (leaf.low, leaf.high))


def declares_mask(space: Any) -> bool:
    return kind_of(space) == "Dict" and MASK_KEY in parts_of(space)


def action_spec(space: Any, agent: str, masked: bool = False, older: bool = False) -> ActionSpec:
    """Joins the Boxes of floats into one, and all else into one list of choices.

    `older` is that of `Reading`.
    """
    field, parts = f"agent {agent!r}: action", []
    read = _flat if older else _bounds
    none: tuple[Any, ...] = ()
    low = high = choices = start = none
    for path, leaf in _leaves(space):
        kind, name = kind_of(leaf), field + path_text(path)
        if kind in (None, "Dict", "Tuple") or not np.prod(leaf.shape):
            raise _unserved(leaf, name)
        if kind == "Box" and leaf.dtype.kind == "f":
            low, high = low + read(leaf.low), high + read(leaf.high)
        else:
            counts, firsts = _options(leaf)
            choices, start = choices + counts, start + firsts
            kind = "MultiDiscrete" if kind == "Box" else kind  # Each whole number is an option.
        keys = (step[0] for step in path if isinstance(step, tuple))
        if not all(isinstance(key, (str, int)) for key in keys):
            raise UsageError(f"{name} has a key that is neither text nor an int. Rename it.")
        parts.append(Part(path, str(kind), _shape(leaf), np.dtype(leaf.dtype).name))
    _require_few(choices, field)
    whole, plain = tuple(parts), not parts[0].path
    box = BoxAction(parts[0].shape if plain else (len(low),), low, high)
    discrete = DiscreteAction(parts[0].shape if plain else (len(start),), choices, start, masked)
    if low and choices:
        return MixedAction(box, discrete, whole)
    return dataclasses.replace(box if low else discrete, parts=whole)


def _leaves(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yields paths as a `Part` has them. An empty Dict or Tuple is a leaf."""
    kind = kind_of(space)
    if kind == "Dict" and len(parts := parts_of(space)):
        for key in sorted(parts, key=str):
            yield from _leaves(parts[key], (*path, (key,)))
    elif kind == "Tuple" and len(parts := parts_of(space)):
        for index, part in enumerate(parts):
            yield from _leaves(part, (*path, index))
    else:
        yield path, space


def _nest_spec(space: Any, field: str) -> Nest:
    kind = kind_of(space)
    if kind == "Dict" and len(parts_of(space)):
        parts = {str(key): part for key, part in parts_of(space).items()}
        return {key: _nest_spec(parts[key], f"{field}[{key!r}]") for key in sorted(parts)}
    if kind == "Tuple" and len(parts_of(space)):
        return tuple(_nest_spec(part, f"{field}[{i}]") for i, part in enumerate(parts_of(space)))
    if kind in ("Discrete", "MultiDiscrete"):
        categories, start = _options(space)
        _require_few(categories, field)
        return ArraySpec(_shape(space), "int32", categories, start)
    if kind == "MultiBinary":
        return ArraySpec(_shape(space))
    if kind == "Box" and space.low.size:
        # A table of small counts is no picture.
        rank = len(space.shape)
        image = space.dtype == np.uint8 and (rank > 2 or (rank == 2 and space.high.max() == 255))
        return ArraySpec(_shape(space), "uint8" if image else "float32")
    raise _unserved(space, field)


def _options(space: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Returns how many values each element can take, and the lowest of each."""
    kind, shape = kind_of(space), space.shape
    if kind == "Box":
        low, high = (tuple(map(int, _flat(bound))) for bound in (space.low, space.high))
        return tuple(top - bottom + 1 for bottom, top in zip(low, high)), low
    counts = 2 if kind == "MultiBinary" else space.n if kind == "Discrete" else space.nvec
    start = getattr(space, "start", 0)
    return _flat(np.broadcast_to(counts, shape)), _flat(np.broadcast_to(start, shape))


def _shape(space: Any) -> tuple[int, ...]:
    return tuple(map(int, space.shape))


def _bounds(values: np.ndarray) -> tuple[float, ...]:
    return tuple(x * float("inf") if abs(x) >= _NO_BOUND else x for x in _flat(values))


def _flat(values: Any) -> tuple[Any, ...]:
    return tuple(np.ravel(values).tolist())


def _require_few(counts: tuple[int, ...], field: str) -> None:
    if sum(counts) > MAX_OPTIONS:
        raise UsageError(
            f"{field} has {sum(counts):,} options, and the limit is {MAX_OPTIONS:,}. "
            "Declare it as a Box of floats, or split it into several smaller choices."
        )


def _unserved(space: Any, field: str) -> UsageError:
    return UsageError(
        f"{field} has the space {space!r}, which Covey cannot serve. Wrap the environment so "
        f"that it is {', '.join(_SERVED[:-1])} or {_SERVED[-1]}, and not empty."
    )
