"""A snapshot that acts on PettingZoo-style dicts."""

import contextlib
import copy
import functools
import numbers
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from covey import nests
from covey.environments.actions import element_at, in_parts
from covey.environments.checks import require_finite
from covey.environments.conversion import seats_of, view_from_dicts
from covey.environments.seating import Seating
from covey.errors import UsageError
from covey.runs.snapshots import Snapshot
from covey.specs import ActionSpec


class DictPolicy:
    """Acts in one environment, and keeps its own recurrent state."""

    def __init__(self, snapshot: Snapshot, rng: np.random.Generator | None = None) -> None:
        """Without an `rng` it takes the likeliest actions."""
        if rng:
            snapshot.require_sampling()
        self._snapshot, self._rng = snapshot, rng
        self._spec = snapshot.description.team
        self._seats = seats_of(self._spec)
        self._made_up = [group for group in self._spec.groups.values() if group.made_up]
        self.reset()

    def reset(self) -> None:
        """Forgets the episode. Call it whenever the environment is reset."""
        self._memory = self._snapshot.initial_memory(1)
        self._was_present = self._spec.per_agent(1, fill=False)
        self._waiting: dict[Any, tuple[Any, Any]] = {}  # Each one's last observation and info.
        self._seating = Seating(group.agents for group in self._made_up)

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
        if self._spec.turns and len(observations) > 1:
            raise UsageError("in a turn-based game, give the policy only the player on turn.")
        places = self._places(observations)
        placed = {places[agent]: x for agent, x in observations.items()}
        infos = infos and {places[agent]: infos.get(agent) for agent in observations}
        if any(group.waits for group in self._spec.groups.values()):
            # As in training, one that is left out goes on seeing what it last saw.
            self._waiting |= {
                k: copy.deepcopy((x, (infos or {}).get(k))) for k, x in placed.items()
            }
            placed = {agent: pair[0] for agent, pair in self._waiting.items()}
            infos = infos and {agent: pair[1] for agent, pair in self._waiting.items()}
        view = view_from_dicts(self._spec, placed, infos)
        require_finite(self._spec, view)
        first = {name: now & ~self._was_present[name] for name, now in view.present.items()}
        units, self._memory = self._snapshot(view._replace(first=first), self._memory, self._rng)
        waiting = {name: x & self._spec.turns for name, x in self._was_present.items()}
        self._was_present = {name: x | waiting[name] for name, x in view.present.items()}
        actions = {}
        for agent in observations:
            seat = self._seats[str(places[agent])]
            actions[agent] = _element(seat.group.action, units[seat.group_name][0, seat.column])
        return actions

    def _places(self, observations: Mapping[Any, Any]) -> dict[Any, Any]:
        """Returns each agent's id in the spec: its own, unless the environment makes them up."""
        if not self._made_up:
            return {agent: agent for agent in observations}
        for agent in (x for x in observations if x not in self._seating.seated):
            self._seating.admit(agent, functools.partial(self._fits, observations[agent]))
        self._seating.keep_only(observations)
        return self._seating.seated

    def _fits(self, observation: Any, kind: int) -> bool:
        with contextlib.suppress(UsageError):
            view_from_dicts(self._spec, {self._made_up[kind].agents[0]: observation}, {})
            return True
        return False


def _element(spec: ActionSpec, unit: np.ndarray) -> Any:
    """Returns an `[n]` action in Covey's units as its space holds it, dtype included."""
    element = element_at(spec, in_parts(spec, unit), ())
    # A plain Discrete holds Python's int too, which JSON and SMAC can take.
    return nests.mapped(lambda x: int(x) if isinstance(x, np.int64) else x, element)


def load_policy(
    path: str | os.PathLike[str], sample: bool = False, seed: int | None = None
) -> DictPolicy:
    """Loads a snapshot, or the latest one of a run directory.

    With `sample` it draws its actions from the policy, in the same way each time for one `seed`.
    """
    if seed is not None and not (isinstance(seed, numbers.Integral) and seed >= 0):
        raise UsageError(f"seed = {seed!r}: it should be a whole number from 0 up.")
    return DictPolicy(Snapshot(path), np.random.default_rng(seed) if sample else None)
