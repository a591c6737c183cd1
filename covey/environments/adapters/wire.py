"""What Covey and its workers say to each other, in a form that any Python and NumPy can read.

A message is the length of a JSON text in four bytes, that text, and the bytes of its arrays. In the
text, all but None, bools, numbers and strings is a list that starts with its kind.
"""

from __future__ import annotations

import dataclasses
import json
import math
import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np

from covey.errors import NodeError, UsageError

_COLLECTIONS = {"list": list, "tuple": tuple, "set": set}
_LENGTH_BYTES = 4


def encoded(value: Any) -> bytes:
    """Takes plain data, arrays, and Covey's own records, errors and functions."""
    buffers: list[bytes] = []
    text = json.dumps(_described(value, buffers), separators=(",", ":")).encode()
    return b"".join([len(text).to_bytes(_LENGTH_BYTES, "little"), text, *buffers])


def decoded(message: bytes) -> Any:
    end = _LENGTH_BYTES + int.from_bytes(message[:_LENGTH_BYTES], "little")
    return _Reader(message, end).built(json.loads(message[_LENGTH_BYTES:end]))


def _described(value: Any, buffers: list[bytes]) -> Any:
    def each(values: Any) -> list[Any]:
        return [_described(x, buffers) for x in values]

    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufcSU":
        buffers.append(value.tobytes())
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        return [kind, value.dtype.str, value.shape]
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, Mapping):
        return ["dict", each(value), each(value.values())]
    if _is_ours(type(value)):
        return ["record", _name(type(value)), each(_fields(value))]
    for kind, collection in _COLLECTIONS.items():
        if isinstance(value, collection):
            return [kind, each(value)]
    if isinstance(value, bytes):
        buffers.append(value)
        return ["bytes", len(value)]
    if _is_ours(value):
        return ["function", _name(value)]
    raise TypeError(f"a {type(value).__name__} cannot pass between two Pythons")


def _fields(record: Any) -> Any:
    if isinstance(record, (UsageError, NodeError)):
        return str(record), getattr(record, "key", None)
    if dataclasses.is_dataclass(record):
        return [getattr(record, field.name) for field in dataclasses.fields(record)]
    return record


def _is_ours(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("covey.")


def _name(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__qualname__}"


class _Reader:
    """Takes the arrays from a message, in the order in which its text names them."""

    def __init__(self, message: bytes, start: int) -> None:
        self._message, self._at = memoryview(message), start

    def built(self, described: Any) -> Any:
        if not isinstance(described, list):
            return described
        kind, first, *more = described
        if kind in ("array", "scalar"):
            dtype, shape = np.dtype(first), more[0]
            data = self._take(math.prod(shape) * dtype.itemsize)
            array: np.ndarray = np.ndarray(shape, dtype, data).copy()
            return array if kind == "array" else array[()]
        if kind == "dict":
            return dict(zip([*map(self.built, first)], map(self.built, more[0])))
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](map(self.built, first))
        if kind == "bytes":
            return bytes(self._take(first))
        named = pkgutil.resolve_name(first)
        if kind == "function":
            return named
        fields = [*map(self.built, more[0])]
        if named is UsageError:
            return UsageError(fields[0]).about(fields[1])
        return named(*fields[:1] if named is NodeError else fields)

    def _take(self, count: int) -> memoryview:
        self._at += count
        return self._message[self._at - count : self._at]
