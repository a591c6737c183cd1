"""An environment's arguments as JSON and TOML can hold them, so that they come back unchanged.

What those formats lack is a table with one key, which names the type: `{_tuple = [2, 3]}`.
"""

import collections
import json
import math
from collections.abc import Callable
from pathlib import Path, PosixPath
from typing import Any, NamedTuple

import numpy as np

from covey.errors import UsageError

NONE = "None"  # TOML has no null.

_UNNAMED = "<unnamed"
_LONGEST = 8 * 2**20  # In characters. A config file has room for little more.


class _Kind(NamedTuple):
    type: type
    taken_apart: Callable[[Any], Any]
    rebuilt: Callable[[Any], Any]


def _array_parts(array: Any) -> list[Any]:
    if array.dtype.kind not in "biufcSU" or array.dtype.char in "gG":
        raise TypeError(f"an array of {array.dtype} cannot be stored")
    shape = [] if array.size else [list(array.shape)]  # Empty lists do not show it.
    return [str(array.dtype), array.tolist(), *shape]


def _array(parts: list[Any]) -> np.ndarray:
    dtype, values, *shape = parts
    array = np.array(values, np.dtype(dtype))
    return array.reshape(*shape) if shape else array


def _pairs(table: dict[Any, Any]) -> list[list[Any]]:
    return [*map(list, table.items())]


def _ordered(items: set[Any]) -> list[Any]:
    return sorted(items, key=canonical)


_KINDS = {
    "_tuple": _Kind(tuple, list, tuple),
    "_set": _Kind(set, _ordered, set),
    "_frozenset": _Kind(frozenset, _ordered, frozenset),
    "_dict": _Kind(dict, _pairs, dict),
    "_ordered_dict": _Kind(collections.OrderedDict, _pairs, collections.OrderedDict),
    "_range": _Kind(range, lambda x: [x.start, x.stop, x.step], lambda x: range(*x)),
    "_array": _Kind(np.ndarray, _array_parts, _array),
    "_scalar": _Kind(np.generic, _array_parts, lambda x: _array(x)[()]),
    "_complex": _Kind(complex, str, complex),
    "_float": _Kind(float, str, float),
    "_bytes": _Kind(bytes, bytes.hex, bytes.fromhex),
    "_path": _Kind(PosixPath, str, Path),
    "_text": _Kind(str, str, str),
}
_TAGS = {kind.type: tag for tag, kind in _KINDS.items()}


def encoded(value: Any, toml: bool = False) -> Any:
    """Returns plain data for strict JSON, or for TOML. Raises `TypeError` if there is none."""
    kind: type = np.generic if isinstance(value, np.generic) else type(value)
    if value is None:
        return NONE if toml else None
    if kind is str and not _is_unicode(value):
        raise TypeError("text that is not Unicode cannot be stored")
    if (
        kind in (bool, int)
        or (kind is float and (toml or math.isfinite(value)))
        or (kind is str and not (toml and value == NONE))
    ):
        return value
    if kind is list:
        return [encoded(part, toml) for part in value]
    if kind is dict and all(type(x) is str and _is_unicode(x) for x in value) and not _tag(value):
        return {key: encoded(part, toml) for key, part in value.items()}
    if kind not in _TAGS:
        raise TypeError(f"a {kind.__name__} cannot be stored")
    parts = _KINDS[_TAGS[kind]].taken_apart(value)
    return {_TAGS[kind]: encoded(parts, toml and not isinstance(parts, str))}


def decoded(data: Any, toml: bool = False) -> Any:
    """Undoes `encoded`."""
    if isinstance(data, list):
        return [decoded(part, toml) for part in data]
    if not isinstance(data, dict):
        return None if toml and data == NONE else data
    if not (tag := _tag(data)):
        return {key: decoded(part, toml) for key, part in data.items()}
    parts = data[tag] if isinstance(data[tag], str) else decoded(data[tag], toml)
    try:
        return _KINDS[tag].rebuilt(parts)
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"a {tag} cannot be made of what follows it: {error}") from error


def canonical(value: Any) -> str:
    """Returns text that is equal for equal values of equal types, which `==` does not tell."""
    return json.dumps(encoded(value), sort_keys=True)


def can_be_stored(value: Any) -> bool:
    try:
        return getattr(value, "size", 0) < _LONGEST and len(canonical(value)) < _LONGEST
    except (TypeError, ValueError, RecursionError):
        return False


def unnamed(description: str = "") -> str:
    """Returns what a file holds in place of a function or a value that it cannot hold."""
    return f"{_UNNAMED}: {description}>" if description else f"{_UNNAMED}>"


def is_unnamed(value: Any) -> bool:
    return isinstance(value, str) and value.startswith((f"{_UNNAMED}: ", f"{_UNNAMED}>"))


def _tag(table: dict[str, Any]) -> str | None:
    return next((key for key in table if key in _KINDS), None) if len(table) == 1 else None


def _is_unicode(text: str) -> bool:
    """A file's name may hold bytes that are no characters."""
    return text == text.encode(errors="ignore").decode()
