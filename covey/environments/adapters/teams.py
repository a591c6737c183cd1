"""Finds the groups of an outside environment: agents with the same prefix and spaces."""

import dataclasses
import re
from typing import Any

from covey.environments.adapters import spaces
from covey.environments.adapters.game import SOLE_AGENT, Game, Outcome
from covey.environments.conversion import find_mask
from covey.errors import UsageError
from covey.specs import DiscreteAction, GroupSpec


def find_groups(game: Game, opening: Outcome) -> dict[str, GroupSpec]:
    """Returns the groups by name. Only `opening`, a reset's outcome, shows masks in `info`."""
    agents = list(game.action_spaces)
    if len(set(map(str, agents))) < len(agents):
        raise UsageError(f"some of the agent ids {agents} read the same as text. Rename them.")
    masked = _masked_agents(game, opening)
    kinds_by_prefix: dict[str, list[GroupSpec]] = {}
    for agent in agents:
        prefix = _prefix(str(agent)) if len(agents) > 1 else SOLE_AGENT
        _join(kinds_by_prefix.setdefault(prefix, []), _alone(game, agent, agent in masked))

    groups = {prefix: kinds[0] for prefix, kinds in kinds_by_prefix.items() if len(kinds) == 1}
    for prefix, kinds in kinds_by_prefix.items():
        for number, kind in enumerate(kinds if len(kinds) > 1 else [], start=1):
            # No prefix ends in a digit, so this name is free.
            groups[f"{prefix}_kind{number}"] = kind
    return dict(sorted(groups.items()))


def _prefix(agent: str) -> str:
    """Returns "red" for "red_0", "red-0", "red0" and "('red', 0)", and "agent" for "0"."""
    words = re.sub(r"\W+", "_", agent, flags=re.ASCII)
    return words.strip("_0123456789") or SOLE_AGENT


def _masked_agents(game: Game, opening: Outcome) -> set[Any]:
    shown = {
        agent
        for agent, space in game.observation_spaces.items()
        if spaces.declares_mask(space) or find_mask(None, opening.infos.get(agent)) is not None
    }
    # An agent that joins later has had no chance to show a mask. Expect one if any other has.
    in_info = any(find_mask(None, info) is not None for info in opening.infos.values())
    late = {agent for agent in game.action_spaces if agent not in opening.agents}
    return shown | late if in_info else shown


def _alone(game: Game, agent: Any, shows_mask: bool) -> GroupSpec:
    action = spaces.action_spec(game.action_spaces[agent], str(agent))
    masked = False
    if shows_mask and isinstance(action, DiscreteAction):
        action, masked = dataclasses.replace(action, masked=True), True
    observation = spaces.observation_spec(game.observation_spaces[agent], str(agent), masked)
    return GroupSpec((str(agent),), observation, action)


def _join(kinds: list[GroupSpec], newcomer: GroupSpec) -> None:
    for i, kind in enumerate(kinds):
        if (kind.observation, kind.action) == (newcomer.observation, newcomer.action):
            kinds[i] = dataclasses.replace(kind, agents=kind.agents + newcomer.agents)
            return
    kinds.append(newcomer)
