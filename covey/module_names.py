"""The parts of loading by an import path that an environment's own Python needs too."""

from __future__ import annotations

import importlib.util
import itertools
import os
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from covey.errors import UsageError, unknown_name

_names: dict[str, str] = {}  # By file.


def split(path: str) -> tuple[str, str]:
    """Returns the file or module, and the name in it."""
    location, _, name = path.rpartition(":")
    if not location or not name:
        raise UsageError(f"{path!r} must look like path/to/file.py:NAME or package.module:NAME")
    if location.startswith(".") and not location.endswith(".py"):
        raise UsageError(f"cannot import {location}: a module's name cannot start with a dot")
    return location, name


def member(module: ModuleType, location: str, name: str) -> Any:
    target: Any = module
    for part in name.split("."):
        if not hasattr(target, part):
            public = [known for known in dir(target) if not known.startswith("_")]
            raise unknown_name(f"name in {location}:", part, public)
        target = getattr(target, part)
    return target


def of_file(file: str) -> str:
    """Names the module of game.py `game_py`, which messages can show, and which hides no other."""
    if file not in _names:
        stem = re.sub(r"\W", "_", Path(file).name)
        names = (stem if count == 1 else f"{stem}_{count}" for count in itertools.count(1))
        _names[file] = next(x for x in names if x not in _names.values() and _is_free(x, file))
    return _names[file]


def run_file(name: str, file: str) -> ModuleType:
    if not os.path.isfile(file):
        raise UsageError(f"no such file: {file}")
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _is_free(name: str, file: str) -> bool:
    """Another process may have sent this file under that name."""
    found = sys.modules[name].__spec__ if name in sys.modules else importlib.util.find_spec(name)
    return found is None or found.origin == file
