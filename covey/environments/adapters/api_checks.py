"""Refuses what `reset` and `step` return in a wrong form, such as that of the old Gym API."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Mapping
from typing import Any

from covey.environments.adapters.layers import core_of
from covey.errors import UsageError

_STEP_FIELDS = ("observations", "rewards", "terminations", "truncations", "infos")


def old_api(symptom: str) -> UsageError:
    return UsageError(
        f"the environment follows the old Gym API: {symptom}. Port it to Gymnasium's, in which "
        "reset(seed=None, options=None) returns (observation, info), and step() returns "
        "(observation, reward, terminated, truncated, info). Or wrap it in Shimmy's "
        "GymV21CompatibilityV0."
    )


def checked_reset(environment: Any, seed: int | None) -> tuple[Any, Any]:
    """Resets a Gymnasium or parallel PettingZoo environment."""
    try:
        result = environment.reset(seed=seed)
    except TypeError:
        # Wrappers pass the seed on, so it is the innermost reset that tells.
        parameters = inspect.signature(core_of(environment).reset).parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        given = {"seed"} if core_of(environment) is environment else {"seed", "options"}
        if takes_any or given <= parameters.keys():
            raise
        raise old_api("reset() does not take a seed and options") from None
    if not (isinstance(result, tuple) and len(result) == 2 and _is_info(result[1])):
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
    count = len(result) if isinstance(result, (tuple, list)) else 1
    if count != 5:
        raise old_api(f"step() returns {count} values, not 5")
    return result


def require_dicts(method: str, *values: Any) -> None:
    """Takes what a multi-agent `step` returned, or only the observations."""
    for field, value in zip(_STEP_FIELDS, values):
        if not isinstance(value, Mapping):
            raise UsageError(
                f"the environment's {method}() returned its {field} as a {type(value).__name__}. "
                "Return a dict keyed by agent."
            )


def _is_info(value: Any) -> bool:
    """A team may give one for each agent."""
    return all(
        isinstance(x, Mapping) for x in (value if isinstance(value, (list, tuple)) else [value])
    )


def _raised_by_a_library_wrapper(error: Exception) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_globals["__name__"].startswith(("gym.", "gymnasium.", "pettingzoo."))
