"""Refusals of environments that were written for the old Gym API."""

import inspect
import traceback
from collections.abc import Mapping
from typing import Any

from covey.errors import UsageError


def old_api(symptom: str) -> UsageError:
    return UsageError(
        f"the environment follows the old Gym API: {symptom}. Port it to Gymnasium's, in which "
        "reset(seed=None, options=None) returns (observation, info), and step() returns "
        "(observation, reward, terminated, truncated, info)."
    )


def checked_reset(environment: Any, seed: int | None) -> tuple[Any, Mapping[Any, Any]]:
    """Resets a Gymnasium or parallel PettingZoo environment."""
    try:
        result = environment.reset(seed=seed)
    except TypeError:
        # Wrappers pass the seed on, so it is the innermost reset that tells.
        parameters = inspect.signature(environment.unwrapped.reset).parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        given = {"seed"} if environment.unwrapped is environment else {"seed", "options"}
        if takes_any or given <= parameters.keys():
            raise
        raise old_api("reset() does not take a seed and options") from None
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
        raise old_api("reset() does not return an observation and an info dict")
    return result


def checked_step(environment: Any, action: Any) -> tuple[Any, Any, Any, Any, Any]:
    """Steps a Gymnasium or parallel PettingZoo environment."""
    try:
        result = environment.step(action)
    except ValueError as error:
        if "(expected 5, got 4)" in str(error) and _raised_by_a_library_wrapper(error):
            raise old_api("step() returns 4 values, not 5") from None
        raise
    count = len(result) if isinstance(result, tuple | list) else 1
    if count != 5:
        raise old_api(f"step() returns {count} values, not 5")
    return result


def _raised_by_a_library_wrapper(error: Exception) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_globals["__name__"].startswith(("gymnasium.", "pettingzoo."))
