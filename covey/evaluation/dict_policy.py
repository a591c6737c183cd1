"""A snapshot that acts on PettingZoo-style dicts."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from covey.environments.checks import require_finite
from covey.environments.conversion import seats_of, to_environment, view_from_dicts
from covey.errors import UsageError
from covey.runs.snapshots import Snapshot
from covey.specs import ActionSpec, DiscreteAction


class DictPolicy:
    """Acts without noise in one environment, and keeps its own recurrent state."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._spec = snapshot.description.team
        self._seats = seats_of(self._spec)
        self.reset()

    def reset(self) -> None:
        """Forgets the episode. Call it whenever the environment is reset."""
        self._memory = self._snapshot.initial_memory(1)
        self._was_present = self._spec.per_agent(1, fill=False)

    def __call__(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None
    ) -> dict[Any, Any]:
        """Returns an action for each agent that has an observation.

        `infos` are needed only where they hold the action masks.
        """
        if not isinstance(observations, Mapping):
            raise UsageError(
                f"the policy takes observations by agent, as in {{{next(iter(self._seats))!r}: "
                f"observation}}, and not a {type(observations).__name__}."
            )
        view = view_from_dicts(self._spec, observations, infos)
        require_finite(self._spec, view)
        first = {name: now & ~self._was_present[name] for name, now in view.present.items()}
        units, self._memory = self._snapshot(view._replace(first=first), self._memory)
        self._was_present = view.present
        actions = {}
        for agent in observations:
            seat = self._seats[str(agent)]
            actions[agent] = _element(seat.group.action, units[seat.group_name][0, seat.column])
        return actions


def _element(spec: ActionSpec, unit: np.ndarray) -> Any:
    """Returns an `[n]` action in Covey's units as its space holds it, dtype included."""
    action = to_environment(spec, unit)
    if isinstance(spec, DiscreteAction):
        return action.astype(np.int32) if action.ndim else action.item()
    low, high = np.reshape(spec.low, spec.shape), np.reshape(spec.high, spec.shape)
    # Only a float64 space can be too narrow to hold any float32.
    return action if np.all((low <= action) & (action <= high)) else np.clip(action, low, high)


def load_policy(path: str | os.PathLike[str]) -> DictPolicy:
    """Loads a snapshot, or the latest one of a run directory."""
    return DictPolicy(Snapshot(path))
