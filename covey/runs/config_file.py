"""Reads and writes config.toml."""

import os
from collections.abc import Mapping
from typing import Any

import tomlkit
import tree

from covey.errors import UsageError

_LARGEST_BYTES = 10 * 2**20
_NONE = "None"  # TOML has no null, which an environment's argument may need.


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Returns a file's values as plain Python ones."""
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_BYTES + 1)
        if len(text) > _LARGEST_BYTES:
            raise UsageError(f"{path} is larger than the 10 MB that a config file may have.")
        values = tomlkit.parse(text).unwrap()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomlkit.exceptions.TOMLKitError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
    if "env_args" in values:
        values["env_args"] = _replaced(values["env_args"], _NONE, None)
    return values


def as_text(values: Mapping[str, Any]) -> str:
    return tomlkit.dumps(_replaced(values, None, _NONE))


def _replaced(nest: Any, old: str | None, new: str | None) -> Any:
    return tree.map_structure(lambda value: new if value == old else value, nest)
