"""Reads and writes config.toml."""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
import tomlkit

from covey.errors import UsageError, about
from covey.runs import stored_values

LEARNERS = "learners"  # By group: its `agent`, and that one's settings.
TABLES = ("env_args", "groups", "frozen")  # Every run has these.

_LARGEST_BYTES = 10 * 2**20
_ARGUMENTS = "env_args"


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Returns a file's values as plain Python ones."""
    try:
        return parse(text_of(path))
    except tomlkit.exceptions.TOMLKitError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error


def parse(text: str) -> dict[str, Any]:
    with about(_ARGUMENTS):
        return _with_arguments(tomlkit.parse(text).unwrap(), _decoded)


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
        for number, line in enumerate(text_of(path).split("\n"), start=1):
            if assignment.search(line):
                raise UsageError(f"{path}, line {number}: {error}") from error
        raise


def text_of(path: str | os.PathLike[str]) -> str:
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


def setting_name(learner: str, setting: str) -> str:
    """As `--set` takes it."""
    return f"{learner}.{setting}" if learner else setting


def flattened(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a config with its learners' values as `--set` names them, GROUP.KEY."""
    learners = values.get(LEARNERS, {}).items()
    own = {f"{group}.{key}": x for group, table in learners for key, x in table.items()}
    return {key: x for key, x in values.items() if key != LEARNERS} | own


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a config with each GROUP.KEY added to the table of that group's learner."""
    plain = {key: x for key, x in values.items() if "." not in key}
    for key in (key for key in values if "." in key):
        group, _, name = key.rpartition(".")
        if group in TABLES:
            raise UsageError(f"{key} is no setting. It belongs under [{group}], or in its flag.")
        tables = plain[LEARNERS] = dict(plain.get(LEARNERS, {}))
        tables[group] = {**tables.get(group, {}), name: values[key]}
    return plain


def value_text(value: Any) -> str:
    """Returns a value on one line, and without quotes, as a name or a message shows it."""
    if isinstance(value, np.ndarray):
        return value_text(value.tolist())
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}={value_text(x)}" for key, x in value.items()) + "}"
    if isinstance(value, set | frozenset):
        return "{" + ",".join(sorted(map(value_text, value))) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(value_text, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_flag_value(value: Any) -> str:
    """Returns a setting's value as `--set` takes it."""
    return tomlkit.item(_inline(value)).as_string()


def as_text(values: Mapping[str, Any]) -> str:
    """Returns what `parse` takes."""
    return tomlkit.dumps(_with_arguments(values, _as_table))


def _with_arguments(nest: Any, convert: Callable[[Any], Any]) -> Any:
    """Converts the environment's arguments, which a sweep's file may hold at any depth."""
    if isinstance(nest, list | tuple):
        return [_with_arguments(part, convert) for part in nest]
    if not isinstance(nest, Mapping):
        return nest
    return {
        key: convert(x) if key.partition(".")[0] == _ARGUMENTS else _with_arguments(x, convert)
        for key, x in nest.items()
    }


def _decoded(data: Any) -> Any:
    return stored_values.decoded(data, toml=True)


def _as_table(arguments: Any) -> Any:
    """Gives each argument one line. Tables with headings would change the order of their keys."""
    try:
        data = stored_values.encoded(arguments, toml=True)
    except TypeError as error:
        raise UsageError(f"an argument of the environment cannot go in a file: {error}") from error
    return {key: _inline(x) for key, x in data.items()} if isinstance(data, dict) else data


def _inline(data: Any) -> Any:
    if isinstance(data, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(part) for key, part in data.items()})
        return table
    if isinstance(data, list | tuple):
        array = tomlkit.array()
        array.extend(map(_inline, data))
        return array
    return data
