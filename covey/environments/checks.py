"""Stops a NaN or an infinity where it enters, while its source can still be named."""

import numpy as np
import tree

from covey.errors import NonFiniteError
from covey.specs import TeamSpec
from covey.types import ByGroup, View


def require_finite(spec: TeamSpec, view: View, reward: ByGroup | None = None) -> None:
    """Raises `NonFiniteError` about the first number that is not finite.

    Args:
        spec: the team.
        view: of `[batch, agent, ...]`.
        reward: `[batch, agent]`.
    """
    for name, group in spec.groups.items():
        observation = view.observation[name]
        if not all(map(_is_finite, tree.flatten(observation))):
            for path, array in tree.flatten_with_path(observation):
                field = "observation" + "".join(f"[{key!r}]" for key in path)
                _require_finite_agents(group.agents, field, array)
        if reward is not None:
            _require_finite_agents(group.agents, "reward", reward[name])
    if spec.state is not None and not _is_finite(view.state):
        value = view.state[~np.isfinite(view.state)][0]
        raise NonFiniteError(f"the environment's global state holds {value}{_overflow(value)}")


def _is_finite(array: np.ndarray) -> bool:
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())


def _require_finite_agents(agents: tuple[str, ...], field: str, array: np.ndarray) -> None:
    """Names the agent at fault in an `array` of `[batch, agent, ...]`."""
    if not _is_finite(array):
        at = tuple(np.argwhere(~np.isfinite(array))[0])
        raise NonFiniteError(
            f"the environment gave agent {agents[at[1]]!r} {array[at]} in its {field}"
            + _overflow(array[at])
        )


def _overflow(value: float) -> str:
    return ", or a number too large for float32, which ends at 3.4e38" * bool(np.isinf(value))
