"""Finds the environments that PettingZoo, mpe2 and Gymnasium ship, by name."""

import importlib
import inspect
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

from covey.errors import UsageError, unknown_name

_FAMILIES = {
    "atari": "pettingzoo.atari",
    "butterfly": "pettingzoo.butterfly",
    "classic": "pettingzoo.classic",
    "mpe2": "mpe2",
    "sisl": "pettingzoo.sisl",
}


def pettingzoo_factory(name: str) -> Callable[..., Any]:
    """Returns the factory for `FAMILY/NAME`. Without `_vN` it takes the installed version."""
    family, slash, task = name.partition("/")
    if not slash:
        raise UsageError(
            f"pettingzoo:{name} must name a family too, as in pettingzoo:mpe2/simple_spread. "
            f"The families are {', '.join(_FAMILIES)}."
        )
    if family not in _FAMILIES:
        raise unknown_name("PettingZoo family", family, _FAMILIES)
    requirement = "mpe2" if family == "mpe2" else f"'pettingzoo[{family}]'"
    modules = _task_modules(_import(_FAMILIES[family], requirement))
    if task not in modules and task not in modules.values():
        raise unknown_name(f"{family} environment", task, modules)
    module = _import(f"{_FAMILIES[family]}.{modules.get(task, task)}", requirement)
    # Their factories take **kwargs, as do sisl's classes, which hand them to a class `_env`.
    described_by = getattr(sys.modules[module.raw_env.__module__], "_env", module.raw_env)
    factory = getattr(module, "parallel_env", None) or module.env
    return _with_signature(factory, inspect.signature(described_by))


def gymnasium_factory(name: str) -> Callable[..., Any]:
    """Returns the factory for an id of Gymnasium's registry, or for `module:ID`."""
    import gymnasium
    from gymnasium.envs.registration import load_env_creator

    module, _, task = name.rpartition(":")
    if module:
        _import(module, module)  # Importing it registers its environments.
    if task not in gymnasium.registry:
        raise unknown_name("Gymnasium environment", task, gymnasium.registry)
    spec = gymnasium.registry[task]
    missing_package = (ImportError, gymnasium.error.DependencyNotInstalled)

    def make(**arguments: Any) -> Any:
        try:
            # The adapter checks every step itself, and says more than Gymnasium's checker.
            return gymnasium.make(spec, disable_env_checker=True, **arguments)
        except missing_package as error:
            raise UsageError(f"cannot build {task}: {error}") from error

    try:
        entry = spec.entry_point
        creator = load_env_creator(entry) if isinstance(entry, str) else entry
    except missing_package as error:
        raise UsageError(f"cannot build {task}: {error}") from error
    signature = inspect.signature(creator or make)
    defaults = {**spec.kwargs, "max_episode_steps": spec.max_episode_steps}
    return _with_signature(make, _with_defaults(signature, defaults))


def _import(module: str, requirement: str) -> ModuleType:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f"cannot import {module} ({error}). Install it with: pip install {requirement}"
        ) from error


def _task_modules(package: ModuleType) -> dict[str, str]:
    """Returns the newest module of each task, as `{"pursuit": "pursuit_v6"}`."""
    names = (module.name for module in pkgutil.iter_modules(package.__path__))
    matches = [match for name in names if (match := re.fullmatch(r"(.+)_v(\d+)", name))]
    return {match[1]: match[0] for match in sorted(matches, key=lambda match: int(match[2]))}


def _with_defaults(signature: inspect.Signature, defaults: dict[str, Any]) -> inspect.Signature:
    """Returns the keywords of `signature`, with `defaults` added or put in their place."""
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = signature.parameters.values()
    own = {p.name: p.default for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, keyword)}
    named = [inspect.Parameter(n, keyword, default=d) for n, d in (own | defaults).items()]
    return inspect.Signature(named + [p for p in parameters if p.kind is p.VAR_KEYWORD])


def _with_signature(
    factory: Callable[..., Any], signature: inspect.Signature
) -> Callable[..., Any]:
    def described(**arguments: Any) -> Any:
        return factory(**arguments)

    described.__signature__ = signature  # type: ignore[attr-defined]
    return described
