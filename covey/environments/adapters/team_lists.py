"""Reads a team whose observations, rewards and flags come in lists, with a place for each agent."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from covey import nests
from covey.environments.adapters import spaces
from covey.environments.adapters.game import Outcome
from covey.environments.adapters.layers import attribute_of
from covey.environments.conversion import MASK_KEY
from covey.errors import UsageError

_MASK_KEYS = MASK_KEY, "action_masks", "avail_actions"


class TeamLists:
    """A single reward, flag or info is everybody's.

    Attributes:
        agents: their ids.
        like_smac: whether the environment has SMAC's method for the masks or for the state.
    """

    def __init__(self, environment: Any, action_spaces: Sequence[Any], find_more: bool) -> None:
        """With `find_more` it looks for those methods, and for everybody's masks in an info."""
        self.agents = [f"agent_{i}" for i in range(len(action_spaces))]
        self._masks, self._state = (
            _method(environment, name) if find_more else None
            for name in ("get_avail_actions", "get_state")
        )
        self.like_smac = bool(self._masks or self._state)
        self._mask_keys = _MASK_KEYS if find_more else ()
        self._first_action = spaces.action_spec(action_spaces[0], self.agents[0])
        self._playing: list[str] = []
        self._actions: dict[Any, Any] = {}

    def opening(self, observations: Any, info: Any) -> Outcome:
        self._playing = self.agents
        return Outcome(self.agents, self.by_agent(observations, "observations"), self._infos(info))

    def joint(self, actions: dict[Any, Any]) -> list[Any]:
        self._actions = {**self._actions, **actions}  # A finished agent repeats its last.
        return [self._actions[agent] for agent in self.agents]

    def outcome(
        self,
        observations: Any,
        rewards: Any,
        terminations: Mapping[Any, Any],
        truncations: Mapping[Any, Any],
        info: Any,
    ) -> Outcome:
        self._playing = [x for x in self._playing if not (terminations[x] or truncations[x])]
        return Outcome(
            agents=self._playing,
            observations=self.by_agent(observations, "observations"),
            infos=self._infos(info),
            rewards=self.shared(rewards, "rewards"),
            terminations=terminations,
            truncations=truncations,
        )

    def state(self) -> Any:
        """Some simulators have a `get_state` for saving themselves, which gives no array."""
        with contextlib.suppress(NotImplementedError, ValueError):  # The second is a ragged list.
            if self._state and (state := np.asarray(self._state())).dtype.kind in "biuf":
                return state
        return None

    def shared(self, values: Any, field: str) -> dict[str, Any]:
        if for_each(values):
            return self.by_agent(values, field)
        return dict.fromkeys(self.agents, values)

    def by_agent(self, values: Any, field: str) -> dict[str, Any]:
        if not hasattr(values, "__len__") or len(values) != len(self.agents):
            raise UsageError(
                f"the environment's spaces are tuples for {len(self.agents)} agents, and its "
                f"{field} are not. Return one for each agent."
            )
        return dict(zip(self.agents, values))

    def _infos(self, info: Any) -> dict[str, Any]:
        own = self._listed(info) if self._mask_keys else info
        infos = self.shared(own, "infos") if for_each(own) else dict.fromkeys(self.agents, info)
        if self._masks:
            masks = self._masks()
        elif for_each(own):
            masks = [self._mask_in(each) for each in own]
        else:
            masks = self._masks_for_all(self._mask_in(info))
        masks = self.by_agent(masks, "action masks")
        return {
            agent: x if masks[agent] is None else {**(x or {}), MASK_KEY: masks[agent]}
            for agent, x in infos.items()
        }

    def _listed(self, values: Any) -> Any:
        """Makes a list of a dict by agent or by place, and leaves anything else as it is."""
        for keys in (self.agents, range(len(self.agents))) if isinstance(values, Mapping) else ():
            if values.keys() == set(keys) and not any(map(np.isscalar, values.values())):
                return [values[key] for key in keys]
        return values

    def _mask_in(self, info: Any) -> Any:
        found = (info.get(key) for key in self._mask_keys if isinstance(info, Mapping))
        return next((x for x in found if x is not None and not np.isscalar(x)), None)

    def _masks_for_all(self, masks: Any) -> Any:
        """Takes a mask for each agent, one that is for all alike, or None."""
        masks, action = self._listed(masks), self._first_action
        if masks is None or isinstance(masks, Mapping) or np.isscalar(masks[0]):
            return [masks] * len(self.agents)
        choices, count = action.discrete, sum(map(np.size, nests.leaves(masks)))
        by_choice = choices and len(choices.choices) > 1 and count == choices.size
        is_one = by_choice and action.parts[0].space != "MultiBinary"
        return [masks] * len(self.agents) if is_one else masks


def _method(environment: Any, name: str) -> Any:
    """Returns None for a namesake that needs arguments."""
    with contextlib.suppress(TypeError, ValueError):
        inspect.signature(method := attribute_of(environment, name)).bind()
        return method
    return None


def for_each(values: Any) -> bool:
    return isinstance(values, (tuple, list)) or np.size(values) > 1
