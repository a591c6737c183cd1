"""RLlib's `MultiAgentEnv`, in which an agent acts only when it has been given an observation."""

from __future__ import annotations

from typing import Any

from covey.environments.adapters import spaces
from covey.environments.adapters.api_checks import checked_reset, checked_step, require_dicts
from covey.environments.adapters.game import Game, Outcome
from covey.environments.adapters.gymnasium_game import time_limit_of
from covey.environments.adapters.layers import attribute_of
from covey.environments.adapters.outcomes import EVERYONE, endings
from covey.errors import UsageError

_MOST_EMPTY_STEPS = 10_000
_LISTS_OF_AGENTS = "possible_agents", "agents", "_agent_ids", "action_spaces"


class RLlibGame(Game):
    """An agent that is missing from a step waits: it keeps its observation, and sends no action.

    So its value carries over the gap, with any rewards that come meanwhile.
    """

    may_make_up_agents = agents_wait = True

    def __init__(self, environment: Any) -> None:
        self.environment = environment
        lists = (attribute_of(environment, name) for name in _LISTS_OF_AGENTS)
        agents = next((x for x in lists if x is not None and len(x)), ())
        self.list_agents(sorted(agents, key=str) if isinstance(agents, set) else agents)
        self.read_metadata()
        self.time_limit = time_limit_of(environment)
        self._seen: dict[Any, Any] = {}  # The last observation of each playing agent.
        self._asked: set[Any] = set()

    def spaces_of(self, agent: Any) -> tuple[Any, Any]:
        return self._space("observation", agent), self._space("action", agent)

    def reset(self, seed: int | None) -> Outcome:
        observations, infos = checked_reset(self.environment, seed)
        require_dicts("reset", observations)
        self._seen, self._asked = dict(observations), set(observations)
        return Outcome([*observations], observations, infos)

    def step(self, actions: dict[Any, Any]) -> Outcome:
        """Goes on while nobody is playing, since only a flag for all ends such an episode."""
        outcome = self._one_step(actions)
        for _ in range(_MOST_EMPTY_STEPS):
            if outcome.agents or any(endings(outcome, EVERYONE)):
                return outcome
            outcome = _followed_by(outcome, self._one_step({}))
        raise UsageError(
            f"no agent has played for {_MOST_EMPTY_STEPS:,} steps, and the episode has not ended. "
            f"Set {EVERYONE!r} among its terminations."
        )

    def _one_step(self, actions: dict[Any, Any]) -> Outcome:
        asked = {agent: action for agent, action in actions.items() if agent in self._asked}
        result = checked_step(self.environment, asked)
        require_dicts("step", *result)
        observations, rewards, terminations, truncations, infos = result
        seen = {**self._seen, **observations}
        outcome = Outcome([], seen, infos, rewards, terminations, truncations)
        self._seen = {agent: x for agent, x in seen.items() if not any(endings(outcome, agent))}
        self._asked = set(observations)
        return outcome._replace(agents=[*self._seen])

    def _space(self, kind: str, agent: Any) -> Any:
        """The spaces are by agent, in a dict or a Dict, or one serves them all."""
        for name in (f"get_{kind}_space", f"{kind}_spaces", f"{kind}_space"):
            found = attribute_of(self.environment, name)
            try:
                found = found(agent) if callable(found) else found
            except (AttributeError, KeyError, TypeError):
                continue
            if spaces.kind_of(found) == "Dict" and agent in spaces.parts_of(found):
                return spaces.parts_of(found)[agent]
            if found is not None and not name.endswith("s"):
                return found
        raise UsageError(
            f"agent {str(agent)!r} has no {kind} space. Give it one in the dict {kind}_spaces."
        )


def _followed_by(first: Outcome, then: Outcome) -> Outcome:
    """Returns two steps as one."""
    rewards = {x: first.rewards.get(x, 0) + reward for x, reward in then.rewards.items()}
    later = then._replace(rewards=rewards)
    return Outcome(then.agents, *({**a, **b} for a, b in zip(first[1:], later[1:])))
