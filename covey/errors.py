"""The failures that Covey explains in one message."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """Bad input. The command line prints the message alone and exits with status 2."""


class NonFiniteError(FloatingPointError):
    """A NaN or an infinity appeared. The message names its source."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> UsageError:
    """Returns the error for a misspelt name, which offers the nearest valid one."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    return UsageError(f"unknown {kind} {name!r}. {hint}")
