"""Reads and writes config.toml."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import tomlkit
import tree

from covey.errors import UsageError

_LARGEST_BYTES = 10 * 2**20
_NONE = "None"  # TOML has no null, which an environment's argument may need.


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Returns a file's values as plain Python ones."""
    try:
        return parse(_text(path))
    except tomlkit.exceptions.TOMLKitError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error


def parse(text: str) -> dict[str, Any]:
    values = tomlkit.parse(text).unwrap()
    if "env_args" in values:
        values["env_args"] = _replaced(values["env_args"], _NONE, None)
    return values


@contextlib.contextmanager
def naming_lines(path: str | None, overridden: Collection[str] = ()) -> Iterator[None]:
    """Adds the line to an error about a value that came from the file, if there is a file."""
    try:
        yield
    except UsageError as error:
        # A pipe cannot be read again.
        if not (path and os.path.isfile(path) and error.key and error.key not in overridden):
            raise
        key = re.escape(error.key)
        assignment = re.compile(rf"""^[^#]*?(?<![\w-])["']?{key}["']?\s*=|^\s*\[+{key}[].]""")
        for number, line in enumerate(_text(path).split("\n"), start=1):
            if assignment.search(line):
                raise UsageError(f"{path}, line {number}: {error}") from error
        raise


def _text(path: str | os.PathLike[str]) -> str:
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if len(text) > _LARGEST_BYTES:
        raise UsageError(f"{path} is larger than the 10 MB that a config file may have.")
    return text


def value_text(value: Any) -> str:
    """Returns a setting's value as `--set` takes it, on one line."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}={value_text(x)}" for key, x in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(value_text, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_text(values: Mapping[str, Any]) -> str:
    return tomlkit.dumps(_replaced(values, None, _NONE))


def _replaced(nest: Any, old: str | None, new: str | None) -> Any:
    return tree.map_structure(lambda value: new if value == old else value, nest)
