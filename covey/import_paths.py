"""Names for Python objects, as `package.module:NAME` or `path/to/file.py:NAME`."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from covey import module_names, user_modules
from covey.errors import UsageError

_being_loaded: list[str] = []
_added_folders: list[str] = []  # Of the files that have been loaded. They are on `sys.path`.
_loaded_as: dict[int, tuple[ModuleType, str]] = {}  # By an object's id.


def absolute(path: str) -> str:
    """Returns an import path that means the same in any working directory."""
    location, _, name = path.rpartition(":")
    if not location.endswith(".py"):
        return path
    return f"{os.path.realpath(os.path.expanduser(location))}:{name}"


def load(path: str) -> Any:
    """Returns the object that an import path names, as its file reads now."""
    location, name = module_names.split(absolute(path))
    module = load_module(location)
    target = module_names.member(module, location, name)
    _loaded_as[id(target)] = module, absolute(path)
    return target


def load_module(location: str) -> ModuleType:
    """Takes what an import path has before its colon."""
    _being_loaded.append(location)
    try:
        return _load_file(location) if location.endswith(".py") else _load_module(location)
    except (ImportError, SyntaxError) as error:
        raise UsageError(f"cannot import {location}: {error}") from error
    finally:
        _being_loaded.pop()


def file_at(location: str) -> str:
    """Returns the file that `load_module` would run, or "". It imports nothing."""
    if location.endswith(".py"):
        return os.path.realpath(os.path.expanduser(location))
    ending = "/" + location.rpartition(".")[2]
    files = user_modules.files_of(location) if not location.startswith(".") else []
    whole = files and files[-1].removesuffix(".py").removesuffix("/__init__").endswith(ending)
    return files[-1] if whole else ""


def portable(target: Any) -> Any:
    """Returns the object in place of a name in a file, which another host may lack."""
    in_file = isinstance(target, str) and target.rpartition(":")[0].endswith(".py")
    return load(target) if in_file else target


def path_of(target: Any) -> str | None:
    """Returns the import path of a function or class, or None if it has none, as a lambda."""
    home = home_of(target)
    if home is None:
        return _loaded_as[id(target)][1] if found_in(target) else None
    module, name = home
    file = getattr(module, "__file__", None)
    module_name = _importable_name(module)
    # A script, or a module beside it, cannot be imported by name from another directory.
    if "." in module_name or hasattr(module, "__path__"):
        return f"{module_name}:{name}"
    return absolute(f"{file}:{name}") if file and file.endswith(".py") else None


def home_of(target: Any) -> tuple[ModuleType, str] | None:
    """Returns the module that defines a function or class, and its name there."""
    name = getattr(target, "__qualname__", "<")
    module = sys.modules.get(getattr(target, "__module__", ""))
    if not isinstance(name, str) or "<" in name or module is None or hasattr(target, "__self__"):
        return None
    # The name may since have been given to something else, as by a decorator or a loop.
    return (module, name) if _member(module, name) is target else None


def found_in(target: Any) -> tuple[ModuleType, str] | None:
    """Returns where `load` found an object that has no home, as `wide = partial(...)`."""
    module, path = _loaded_as.get(id(target), (None, ""))
    name = path.rpartition(":")[2]
    return (module, name) if module and _member(module, name) is target else None


def require_not_loading() -> None:
    """Refuses to start a run from a script that Covey is only importing for a name in it."""
    if _being_loaded:
        raise UsageError(
            f"{_being_loaded[-1]} starts a run when it is imported, and Covey has to import it. "
            'Put that code under `if __name__ == "__main__":`.'
        )


def _member(module: ModuleType, name: str) -> Any:
    named: Any = module
    for part in name.split("."):
        named = getattr(named, part, None)
    return named


def look_in_working_directory() -> None:
    """A console script, unlike `python -m`, leaves it off the path."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def _load_module(name: str) -> ModuleType:
    look_in_working_directory()
    if name.startswith("."):
        raise ImportError("a module's name cannot start with a dot")
    main = sys.modules["__main__"]
    if _importable_name(main) == name:
        return main
    if not user_modules.is_own(file := file_at(name)):
        return importlib.import_module(name)
    user_modules.forget_edited(file)
    with user_modules.noting_imports():
        return importlib.import_module(name)


def _importable_name(module: ModuleType) -> str:
    """Under `python -m package.script` this is "package.script", and not "__main__"."""
    return getattr(getattr(module, "__spec__", None), "name", module.__name__)


def _load_file(file: str) -> ModuleType:
    name = module_names.of_file(file)
    for known in (name, Path(file).stem, "__main__"):
        if user_modules.file_of(module := sys.modules.get(known)) == file:
            assert module is not None
            if os.path.isfile(file) and known != "__main__":
                user_modules.forget_edited(module)
            if known in sys.modules:
                return module
    if not os.path.isfile(file):
        raise UsageError(f"no such file: {file}")
    _look_beside(file)
    user_modules.forget_edited(file)
    with user_modules.noting_imports():
        return module_names.run_file(name, file)


def _look_beside(file: str) -> None:
    """Lets a file import those beside it, and not their namesakes beside an earlier file."""
    folder = os.path.dirname(file)
    others = [x for x in _added_folders if x != folder and x in sys.path]
    beside = {path.stem for path in Path(folder).glob("*") if path.suffix in ("", ".py")}
    for name, module in sys.modules.copy().items():
        top = name.partition(".")[0]
        if top in beside and user_modules.file_of(module).startswith(
            tuple(f"{other}/{top}" for other in others)
        ):
            user_modules.forget(module)
    if folder in _added_folders and folder in sys.path:
        sys.path.remove(folder)
    if folder not in sys.path:
        sys.path.insert(min(map(sys.path.index, others), default=len(sys.path)), folder)
        _added_folders[:] = [*others, folder]
