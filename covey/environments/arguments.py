"""Checks on the arguments that a user gives an environment."""

import inspect
import numbers
from collections.abc import Callable, Collection, Mapping
from typing import Any

from covey.errors import UsageError, unknown_name


def require_accepted(factory: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    """Refuses the arguments that the signature of `factory` shows to be wrong or missing."""
    try:
        parameters = inspect.signature(factory).parameters.values()
    except ValueError:  # Compiled code may have no signature.
        return
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    for name, value in arguments.items():
        if name in named:
            _require_like_default(name, value, named[name].default)
        elif not named and not takes_any:
            raise UsageError(f"the environment takes no arguments, but was given {name!r}")
        elif not takes_any:
            raise _unknown_argument(name, named)
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise UsageError(f"the environment needs an argument: pass --env-arg {name}=VALUE")


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    """Returns `value` as an int, if it is one from `low` to `high`."""
    if not _is_number(value) or not low <= value <= high or value != int(value):
        raise _bad_value(name, value, f"a whole number from {low:,} to {high:,}")
    return int(value)


def fraction(name: str, value: Any) -> float:
    """Returns `value` as a float, if it is one from 0 to 1."""
    if not _is_number(value) or not 0 <= value <= 1:
        raise _bad_value(name, value, "a number from 0 to 1")
    return float(value)


def _require_like_default(name: str, value: Any, default: Any) -> None:
    # Few environments check types: "no" would count as true, and "ten" fail only at a step.
    if isinstance(default, bool) and value not in (True, False, None):
        raise _bad_value(name, value, "true or false")
    if _is_number(default) and isinstance(value, str):
        raise _bad_value(name, value, "a number")


def _unknown_argument(name: str, known: Collection[str]) -> UsageError:
    if name.upper() in known:  # Spelling alone does not lead from "n" to "N".
        return UsageError(f"unknown environment argument {name!r}. Did you mean {name.upper()!r}?")
    return unknown_name("environment argument", name, known)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _bad_value(name: str, value: Any, wanted: str) -> UsageError:
    return UsageError(f"environment argument {name} = {value!r}: it should be {wanted}")
