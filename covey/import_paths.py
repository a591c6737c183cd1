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

_being_loaded: list[str] = []


def absolute(path: str) -> str:
    """Returns an import path that means the same in any working directory."""
    location, _, name = path.rpartition(":")
    if not location.endswith(".py"):
        return path
    return f"{os.path.realpath(os.path.expanduser(location))}:{name}"


def load(path: str) -> Any:
    """Returns the object that an import path names."""
    location, _, name = absolute(path).rpartition(":")
    if not location or not name:
        raise UsageError(f"{path!r} must look like path/to/file.py:NAME or package.module:NAME")
    _being_loaded.append(location)
    try:
        target: Any = _load_file(location) if location.endswith(".py") else _load_module(location)
    except (ImportError, SyntaxError) as error:
        raise UsageError(f"cannot import {location}: {error}") from error
    finally:
        _being_loaded.pop()
    for part in name.split("."):
        if not hasattr(target, part):
            public = [known for known in dir(target) if not known.startswith("_")]
            raise unknown_name(f"name in {location}:", part, public)
        target = getattr(target, part)
    return target


def portable(target: Any) -> Any:
    """Returns the object in place of a name in a file, which another host may lack."""
    in_file = isinstance(target, str) and target.rpartition(":")[0].endswith(".py")
    return load(target) if in_file else target


def path_of(target: Any) -> str | None:
    """Returns the import path of a function or class, or None if it has none, as a lambda."""
    name = getattr(target, "__qualname__", "<")
    module = sys.modules.get(getattr(target, "__module__", ""))
    if "<" in name or module is None or hasattr(target, "__self__"):
        return None
    # The name may since have been given to something else, as by a decorator or a loop.
    named: Any = module
    for part in name.split("."):
        named = getattr(named, part, None)
    if named is not target:
        return None
    file = getattr(module, "__file__", None)
    module_name = _importable_name(module)
    # A script, or a module beside it, cannot be imported by name from another directory.
    if "." in module_name or hasattr(module, "__path__"):
        return f"{module_name}:{name}"
    return absolute(f"{file}:{name}") if file and file.endswith(".py") else None


def require_not_loading() -> None:
    """Refuses to start a run from a script that Covey is only importing for a name in it."""
    if _being_loaded:
        raise UsageError(
            f"{_being_loaded[-1]} starts a run when it is imported, and Covey has to import it. "
            'Put that code under `if __name__ == "__main__":`.'
        )


def _load_module(name: str) -> ModuleType:
    # A console script, unlike `python -m`, leaves the working directory off the path.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    if name.startswith("."):
        raise ImportError("a module's name cannot start with a dot")
    main = sys.modules["__main__"]
    return main if _importable_name(main) == name else importlib.import_module(name)


def _importable_name(module: ModuleType) -> str:
    """Under `python -m package.script` this is "package.script", and not "__main__"."""
    return getattr(getattr(module, "__spec__", None), "name", module.__name__)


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
    except BaseException:
        del sys.modules[name]
        raise
    return module
