"""Finds whom each entry of a step's dicts is for, and reads it."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from covey.environments.adapters.game import Outcome
from covey.errors import UsageError

EVERYONE = "__all__"  # RLlib's key for a flag that ends the episode.


class Roster:
    """Every agent that can play. A key stands for the agent whose id reads the same as text."""

    def __init__(self, agents: Iterable[Any]) -> None:
        self._by_text = {str(agent): agent for agent in agents}
        self._agents = set(self._by_text.values())
        self._bare_ids = set(map(_bare, self._by_text))

    def checked(self, outcome: Outcome) -> Outcome:
        """Keys it by the agents' own ids. Only flags and infos may have entries for the team."""
        return outcome._replace(
            rewards=self._keyed(outcome.rewards, "rewards"),
            terminations=self._keyed(outcome.terminations, "terminations"),
            truncations=self._keyed(outcome.truncations, "truncations"),
            infos=self._keyed(outcome.infos, "infos"),
        )

    def _keyed(self, values: Mapping[Any, Any], field: str) -> Mapping[Any, Any]:
        if values.keys() <= self._agents:
            return values
        keyed = {}
        for key, value in values.items():
            owner = key if key in self._agents else self._by_text.get(str(key), key)
            if owner in keyed:
                raise UsageError(
                    f"the environment's {field} have two keys for agent {str(owner)!r}. Keep one."
                )
            if owner not in self._agents and not self._is_the_teams(str(key), field):
                raise self._stray(str(key), field)
            keyed[owner] = value
        return keyed

    def _is_the_teams(self, key: str, field: str) -> bool:
        if field == "infos":  # Under a misspelt id, an agent's mask and costs would be lost.
            return not _bare(key) or _bare(key) not in self._bare_ids
        return key == EVERYONE and field != "rewards"

    def _stray(self, key: str, field: str) -> UsageError:
        (nearest,) = difflib.get_close_matches(key, self._by_text, n=1, cutoff=0)
        for_the_team = {
            "rewards": " If it is the team's, add it to each agent's, or log it in the infos.",
            "infos": "",
        }.get(field, f" A flag for all agents goes under {EVERYONE!r}.")
        return UsageError(
            f"the environment's {field} have the key {key!r}, which is no agent's. The nearest "
            f"agent is {nearest!r}. Use the ids in possible_agents.{for_the_team}"
        )


def endings(outcome: Outcome, agent: Any) -> tuple[bool, bool]:
    """Returns whether the agent terminated, and whether it met a time limit."""
    terminated, truncated = _flags(outcome, agent)
    if terminated or truncated:
        return terminated, truncated
    terminated, truncated = _flags(outcome, EVERYONE)
    # In RLlib's style, the termination for all often says no more than that the episode is over.
    return terminated and not truncated, truncated


def reward_of(outcome: Outcome, agent: Any, acted: bool) -> float:
    """None and NaN are how some environments fill the place of an agent that is not playing."""
    if not acted and outcome.rewards.get(agent) is None:
        return 0
    reward = _one_number(outcome.rewards, agent, "reward")
    return 0 if not acted and math.isnan(reward) else reward


def _flags(outcome: Outcome, key: Any) -> tuple[bool, bool]:
    terminated = _one_number(outcome.terminations, key, "termination")
    return bool(terminated), bool(_one_number(outcome.truncations, key, "truncation"))


def _one_number(values: Mapping[Any, Any], agent: Any, field: str) -> float:
    """Returns an agent's entry, which may be any array of one element. A missing one is 0."""
    value = values.get(agent, 0)
    if isinstance(value, (float, int)):
        return value
    if isinstance(value, (np.floating, np.bool_)):
        return value.item()
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise UsageError(f"agent {str(agent)!r}: its {field} is {value!r}. Return one number.")
    return array.item()


def _bare(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()
