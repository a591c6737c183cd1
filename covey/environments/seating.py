"""Gives the agents that an environment makes up as it goes the fixed places of a team's arrays."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from covey.environments.roles import SOLE_AGENT, made_up_role, role_of
from covey.errors import UsageError

MOST_AT_ONCE = "max_agents_at_once"  # The argument that says how many places a kind of agent has.


class Seating:
    """One episode's. A newcomer takes the place that has been free the longest.

    Attributes:
        seated: the place of each agent that is playing.
        last: the place of each that has played.
    """

    def __init__(self, kinds: Iterable[Sequence[str]]) -> None:
        """Takes the ids of the places, for each kind of agent."""
        self._kinds = [*kinds]
        self._free = [*map(collections.deque, self._kinds)]
        self.seated: dict[Any, str] = {}
        self.last: dict[Any, str] = {}

    def admit(self, agent: Any, fits: Callable[[int], bool]) -> None:
        """`fits` says whether the agent has the spaces of the kind with an index."""
        wanted = made_up_role(agent)
        roles = {i: role_of(x[0]) for i, x in enumerate(self._kinds) if fits(i)}
        if not roles:
            raise UsageError(
                f"agent {str(agent)!r} has spaces like those of no agent in the first steps of "
                "play. List every agent that can ever play in possible_agents."
            )
        kind = min(roles, key=lambda i: (roles[i] != wanted, roles[i] != SOLE_AGENT))
        if not self._free[kind]:
            count = len(self._kinds[kind])
            raise UsageError(
                f"with {str(agent)!r}, more than {count} agents of its kind play at once, counting "
                f"those that leave in that step. Train with --env-arg {MOST_AT_ONCE}={2 * count}, "
                "and --init-from to keep what was learned."
            )
        self.seated[agent] = self.last[agent] = self._free[kind].popleft()

    def keep_only(self, agents: Iterable[Any]) -> None:
        staying = set(agents)
        for agent in [x for x in self.seated if x not in staying]:
            place = self.seated.pop(agent)
            next(x for x, kind in zip(self._free, self._kinds) if place in kind).append(place)
