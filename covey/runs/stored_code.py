"""Names the code that a run uses, and says what a stored file is about to run."""

import functools
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import FunctionType
from typing import Any

from covey import import_paths, user_modules
from covey.environments import credentials, libraries
from covey.environments.registry import TASKS, Factory, resolved
from covey.errors import UsageError, about
from covey.runs import digests, provenance, stored_values
from covey.runs.directory import RunDirectory
from covey.runs.provenance import PLAYER, Code

_GYMNASIUM = "gymnasium:"
_LIBRARIES = tuple(f"{x.partition(':')[0]}:" for x in libraries.EXAMPLES if ".py:" not in x)
# They come with Covey, so a stored name would find them, and they hold no environment.
_TOOLS = frozenset(
    {"covey", "numpy", "scipy", "tensorflow", "keras", "matplotlib", "PIL", "pandas", "h5py"}
    | {"pip", "setuptools", "psutil", "ray", "reverb", "launchpad", "cloudpickle", "requests"}
)
_LONGEST_VALUE = 24


def identified(target: Any) -> Code:
    """Takes a name as `--env` does, or anything that can be called."""
    if isinstance(target, str):
        name = import_paths.absolute(target)
        if not (place := _place(name)):
            return Code(name, _registered_digest(name))
        home: Any = import_paths.load_module(place[0]), place[1]
        target = import_paths.load(name) if place[1] else home[0]
    else:
        name = import_paths.path_of(target) or described(target)
        home = import_paths.home_of(target) or import_paths.found_in(target)
    if home and home[0].__name__.startswith("covey."):
        return Code(name)
    if home and user_modules.file_of(home[0]).endswith(".py") and (found := digests.of_name(*home)):
        return Code(name, found, digests.of_files(*home))
    return Code(name, digests.of_value(target))


def held(factory: Factory) -> Factory:
    """Returns the user's code in place of its name, so that an edit cannot reach it any more."""
    if not (isinstance(factory, str) and (place := _place(factory))):
        return factory
    with about("env"):
        if not user_modules.is_own(import_paths.file_at(place[0])):
            return factory
        import_paths.load_module(place[0])
    loaded = resolved(factory)
    # Other processes get a name in a module, unless they can get this by its own name.
    return loaded if place[0].endswith(".py") or import_paths.home_of(loaded) else factory


def described(target: Any) -> str:
    """Returns what to call something that has no import path, with the values that it holds."""
    values: list[str] = []
    while isinstance(target, functools.partial):
        values += [*map(_brief, target.args), *(_pair(*x) for x in target.keywords.items())]
        target = target.func
    name = getattr(target, "__qualname__", f"{type(target).__name__} object").split("<locals>.")[-1]
    inside: dict[Any, Any] = {}
    if isinstance(target, FunctionType) and not import_paths.path_of(target):
        name = name.strip("<>")
        for namespace, path, _ in digests.captured(target):
            inside.update((key, x) for _, key, x in digests.followed(namespace, path)[-1:])
        if (file := os.path.basename(target.__globals__.get("__file__") or "")).endswith(".py"):
            name += f" in {file}"
    elif not hasattr(target, "__qualname__"):
        inside = getattr(target, "__dict__", {})
    values += [
        _pair(key, x)
        for key, x in inside.items()
        if isinstance(x, int | float | str) and not digests.is_incidental(key, x)
    ]
    return f"{name} ({', '.join(values[:4])})" if values else name


def shown_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a copy that a file can hold, and that may be handed on."""
    shown = {}
    for name, value in arguments.items():
        if stored_values.can_be_stored(value := credentials.hidden(value, name)):
            shown[name] = stored_values.decoded(stored_values.encoded(value))
        else:
            kind = getattr(value, "__name__", type(value).__name__)
            shown[name] = stored_values.unnamed(f"{kind} {digests.of_value(value)}")
    return shown


def edited_code(run: RunDirectory) -> list[str]:
    """Returns the names of its code whose files have changed since it trained. It imports none."""
    return [x.name for x in provenance.read(run).code.values() if edited_files(x.name, x)]


def edited_files(name: str, used: Code) -> list[Path]:
    """Returns the files by which the code at `name` is not what was `used`. It imports none."""
    if not (used.files and (place := _place(name))):
        return []
    return digests.changed_files(import_paths.file_at(place[0]), place[1], used.files)


def has_only_moved(old: str, new: str) -> bool:
    """Compares two import paths, for a run that recorded no digest."""
    if not ((before := _place(old)) and (after := _place(new)) and before[1] == after[1]):
        return False
    if not os.path.isfile(file := import_paths.file_at(before[0])):
        return True
    root = identified(new).files.get(digests.ROOT, "")
    return not digests.changed_files(file, before[1], {digests.ROOT: root})


def announce(names: Mapping[str, str], used: Mapping[str, Code]) -> None:
    """Says what the names in a stored file will run, and then loads and checks them.

    Args:
        names: by role, such as "env".
        used: what the run recorded.
    """
    outside = {role: name for role, name in names.items() if ":" in name}
    for role, name in outside.items():
        if (place := _place(name)) and _is_standard(place[0]) and role != "cell_function":
            raise _no_factory(role, name)
    for role, name in outside.items():
        say(f"running {_printable(name)} as {_title(role)}.{_comparison(name, used.get(role))}")
    for role, name in outside.items():
        if (place := _place(name)) and place[1] and role != "cell_function":
            with about(role.removeprefix(PLAYER)):
                if _is_no_factory(role, import_paths.load(name)):
                    raise _no_factory(role, name)
            if _differs_once_loaded(name, used.get(role)):
                say(f"{_printable(name)} differs from what the run used, in a value that it reads.")


def say(message: str) -> None:
    print(f"covey: {message}", file=sys.stderr, flush=True)


def _place(name: str) -> tuple[str, str | None] | None:
    """Returns the module or file and the name in it, or None for a task of Covey or a library."""
    if name.startswith(_GYMNASIUM) and name.count(":") > 1:
        return name.removeprefix(_GYMNASIUM).rpartition(":")[0], None
    location, _, attribute = name.rpartition(":")
    return (location, attribute) if location and not name.startswith(_LIBRARIES) else None


def _registered_digest(name: str) -> str | None:
    """A script may have put an environment of its own into Gymnasium's registry."""
    if not name.startswith(_GYMNASIUM):
        return None
    from gymnasium.envs.registration import registry

    spec = registry.get(name.removeprefix(_GYMNASIUM))
    if spec is None or spec.entry_point is None:
        return None
    entry = spec.entry_point
    if isinstance(entry, str) and entry.partition(":")[0] != "__main__":
        if not user_modules.is_own(import_paths.file_at(entry.partition(":")[0])):
            return None
    elif digests.is_a_librarys(entry):
        return None
    creator = import_paths.load(entry) if isinstance(entry, str) else entry
    return digests.of_value([creator, spec.kwargs, spec.max_episode_steps])


def _comparison(name: str, used: Code | None) -> str:
    if not _place(name):
        return ""
    if used is None or not used.files:
        return " The run has no record to compare its files with."
    if edited := [_printable(file.name or name) for file in edited_files(name, used)]:
        return f" It differs from what the run used, in {', '.join(edited)}."
    return " Its files are as the run used them."


def _differs_once_loaded(name: str, used: Code | None) -> bool:
    """Such as by a variable that its script's main part set."""
    if used is None or not used.files or edited_files(name, used):
        return False
    return identified(name).digest != used.digest


def _is_standard(location: str) -> bool:
    if file := import_paths.file_at(location):
        return user_modules.is_standard(file)
    return location.partition(".")[0] in sys.stdlib_module_names


def _is_no_factory(role: str, target: Any) -> bool:
    """A path may lead through any module to what that imports, as `game.py:os.mkdir` does."""
    while isinstance(target, functools.partial):
        target = target.func
    module = getattr(target, "__module__", None) or type(target).__module__
    if module == "__main__" or (module in ("abc", "types") and not import_paths.home_of(target)):
        return False  # A class that a call has made takes the name of the module that made it.
    file = user_modules.file_of(sys.modules.get(module))
    if user_modules.is_standard(file) if file else module in sys.stdlib_module_names:
        return True
    is_task = any(task.path.startswith(f"{module}:") for task in TASKS.values())
    return role == "env" and module.partition(".")[0] in _TOOLS and not is_task


def _no_factory(role: str, name: str) -> UsageError:
    return UsageError(
        f"the stored files name {_printable(name)} as {_title(role)}, which it cannot be. It was "
        "not called. Name the right code in its place."
    )


def _title(role: str) -> str:
    return f"the {'environment' if role == 'env' else _printable(role)}"


def _printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)


def _pair(name: Any, value: Any) -> str:
    return f"{name}={_brief(credentials.hidden(value, name))}"


def _brief(value: Any) -> str:
    plain = stored_values.can_be_stored(value)
    text = repr(credentials.hidden(value)) if plain else getattr(value, "__name__", "...")
    return text if len(text) <= _LONGEST_VALUE and text.isprintable() else "..."
