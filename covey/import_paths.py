"""Names for Python objects, as `package.module:NAME` or `path/to/file.py:NAME`."""

import hashlib
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from covey.errors import UsageError, unknown_name

_FILE_MODULE_PREFIX = "covey_user_"


def absolute(path: str) -> str:
    """Returns an import path that means the same in any working directory."""
    location, _, name = path.rpartition(":")
    if not location.endswith(".py"):
        return path
    return f"{Path(location).expanduser().resolve()}:{name}"


def load(path: str) -> Any:
    """Returns the object that an import path names."""
    location, _, name = absolute(path).rpartition(":")
    if not location or not name:
        raise UsageError(f"{path!r} must look like path/to/file.py:NAME or package.module:NAME")
    target: Any = _load_file(location) if location.endswith(".py") else _load_module(location)
    for part in name.split("."):
        if not hasattr(target, part):
            public = [known for known in dir(target) if not known.startswith("_")]
            raise unknown_name(f"name in {location}:", part, public)
        target = getattr(target, part)
    return target


def path_of(target: Any) -> str | None:
    """Returns the import path of a function or class, or None if it has none, as a lambda."""
    name = getattr(target, "__qualname__", "<")
    module = sys.modules.get(getattr(target, "__module__", ""))
    if "<" in name or module is None or hasattr(target, "__self__"):
        return None
    file = getattr(module, "__file__", None)
    # A script, or a module beside it, cannot be imported by name from another directory.
    if "." in module.__name__ or hasattr(module, "__path__"):
        return f"{module.__name__}:{name}"
    return absolute(f"{file}:{name}") if file and file.endswith(".py") else None


def _load_module(name: str) -> ModuleType:
    # A console script, unlike `python -m`, leaves the working directory off the path.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except (ModuleNotFoundError, TypeError) as error:
        raise UsageError(f"cannot import {name}: {error}") from error


def _load_file(file: str) -> ModuleType:
    name = _FILE_MODULE_PREFIX + hashlib.sha256(file.encode()).hexdigest()[:12]
    for known in (name, Path(file).stem, "__main__"):
        loaded = getattr(sys.modules.get(known), "__file__", None)
        if loaded and os.path.realpath(loaded) == file:
            return sys.modules[known]
    if not os.path.isfile(file):
        raise UsageError(f"no such file: {file}")
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(os.path.dirname(file))  # For the files beside it.
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[name]
        if isinstance(error, SyntaxError | ImportError):
            raise UsageError(f"cannot load {file}: {error}") from error
        raise
    return module
