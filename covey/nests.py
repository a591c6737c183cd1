"""Walks dicts, tuples and lists as dm-tree does, for the modules that an environment's Python runs.

That Python need not have dm-tree. Everywhere else, use `tree`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from covey.types import Nest

Path = tuple[Any, ...]


def leaves_with_path(nest: Nest, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yields a dict's in the order of its keys, read as text."""
    if isinstance(nest, Mapping):
        for key in sorted(nest, key=str):
            yield from leaves_with_path(nest[key], (*path, key))
    elif isinstance(nest, (tuple, list)):
        for index, part in enumerate(nest):
            yield from leaves_with_path(part, (*path, index))
    else:
        yield path, nest


def leaves(nest: Nest) -> list[Any]:
    return [leaf for _, leaf in leaves_with_path(nest)]


def mapped_with_path(function: Callable[[Path, Any], Any], nest: Nest, path: Path = ()) -> Nest:
    if isinstance(nest, Mapping):
        return {key: mapped_with_path(function, x, (*path, key)) for key, x in nest.items()}
    if not isinstance(nest, (tuple, list)):
        return function(path, nest)
    parts = [mapped_with_path(function, x, (*path, index)) for index, x in enumerate(nest)]
    return type(nest)(*parts) if hasattr(nest, "_fields") else type(nest)(parts)


def mapped(function: Callable[[Any], Any], nest: Nest) -> Nest:
    return mapped_with_path(lambda _, leaf: function(leaf), nest)
