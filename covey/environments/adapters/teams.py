"""Finds the groups of an outside environment: agents with the same prefix and spaces."""

import dataclasses
import re
import unicodedata
from typing import Any

from anyascii import anyascii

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
    kinds_by_role: dict[str, list[GroupSpec]] = {}
    for agent in agents:
        role = _role(str(agent)) if len(agents) > 1 else SOLE_AGENT
        _join(kinds_by_role.setdefault(role, []), _alone(game, agent, agent in masked))
    # TensorFlow takes only ASCII names. Roles that sound alike stay apart, as kinds.
    kinds_by_name: dict[str, list[GroupSpec]] = {}
    for role, kinds in kinds_by_role.items():
        kinds_by_name.setdefault(_role(anyascii(role)), []).extend(kinds)

    groups = {name: kinds[0] for name, kinds in kinds_by_name.items() if len(kinds) == 1}
    for name, kinds in kinds_by_name.items():
        for number, kind in enumerate(kinds if len(kinds) > 1 else [], start=1):
            # No role ends in a digit, so this name is free.
            groups[f"{name}_kind{number}"] = kind
    return dict(sorted(groups.items()))


def _role(agent: str) -> str:
    """Returns "red" for "red_0", "red-0", "red0" and "('red', 0)", and "agent" for "0"."""

    def separates(character: str) -> bool:
        if character.isascii():
            return not character.isalnum() and character != "_"
        return unicodedata.category(character)[0] in "PZ"

    spaced = "".join(" " if separates(x) else x for x in unicodedata.normalize("NFKC", agent))
    return re.sub(r"^[_\d]+|[_\d]+$", "", re.sub(" +", "_", spaced)) or SOLE_AGENT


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
