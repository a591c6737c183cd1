"""What the rewards of random play say of whether agents oppose each other, and on which sides."""

import collections
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from covey.errors import UsageError, unknown_name
from covey.specs import TeamSpec
from covey.types import Step

Sides = Mapping[str, tuple[Any, ...]]  # The ids of each side's agents, by its name.

_ENOUGH_EPISODES, _FEWEST_EPISODES = 30, 10
_SHORT_EPISODE = 200
_MOST_STEPS, _MOST_AGENT_STEPS = 1_500, 20_000
_CONSTANT = (
    0.1  # The variance of the agents' total, as a share of what it would be without rivalry.
)
_CLEAR = 0.3  # A correlation.
_ROUNDING = 1e-5


class Rivalry:
    """The rewards of one copy's steps."""

    def __init__(self, spec: TeamSpec) -> None:
        self._spec = spec
        self._steps: list[np.ndarray] = []
        self._returns: list[np.ndarray] = []
        self._so_far = np.zeros(spec.num_agents)

    def add(self, step: Step) -> None:
        """Takes a step of `[1, ...]`."""
        self._steps.append(self._spec.joined(step.reward)[0].astype(np.float64))
        self._so_far = self._so_far + self._steps[-1]
        if step.over[0]:
            self._returns.append(self._so_far)
            self._so_far = np.zeros_like(self._so_far)

    @property
    def undecided(self) -> bool:
        """Whether more play could tell, and would be cheap."""
        steps, episodes = len(self._steps), len(self._returns)
        if steps >= min(_MOST_STEPS, _MOST_AGENT_STEPS / self._spec.num_agents):
            return False
        if len(self._spec.groups) > 1 and not self.constant_sum:
            return True
        if episodes >= _FEWEST_EPISODES:
            return self.constant_sum and episodes < _ENOUGH_EPISODES
        return steps < _SHORT_EPISODE * (episodes + 1) or (self._spec.turns and not episodes)

    @property
    def constant_sum(self) -> bool:
        """Whether what some agents gain in an episode, the others lose."""
        returns = np.array([*self._returns, self._so_far][: max(len(self._returns), 1)])
        largest = np.abs(returns).max()
        if largest and np.abs(returns.sum(axis=1)).max() <= _ROUNDING * largest:
            return True
        apart = returns.var(axis=0).sum()
        varies = len(returns) >= _FEWEST_EPISODES and apart > (_ROUNDING * largest) ** 2
        return bool(varies and returns.sum(axis=1).var() < _CONSTANT * apart)

    @property
    def sides(self) -> Sides:
        """Empty unless the agents are rivals."""
        spec = self._spec
        if len(spec.groups) == 1:
            if not self.constant_sum:
                return {}
            returns = np.array([*self._returns, self._so_far]).T
            return _named({x: (x,) for x in spec.agents}, [tuple(x) for x in returns])
        # Changes from step to step, as a reward that drifts would seem to follow any other.
        rewards = spec.split(np.array(self._steps))
        changes = np.diff([x.mean(axis=1) for x in rewards.values()])
        sizes = np.linalg.norm(changes, axis=1)
        correlation = changes @ changes.T / np.maximum(np.outer(sizes, sizes), 1e-30)
        allies = (correlation > _CLEAR) | np.eye(len(sizes), dtype=bool)
        groups = {name: group.agents for name, group in spec.groups.items()}
        sides = _named(groups, allies.argmax(axis=1).tolist())
        rivals = self.constant_sum or correlation.min() < -_CLEAR
        return sides if rivals and len(sides) > 1 else {}


def plain_sides(spec: TeamSpec) -> Sides:
    """Returns the groups, or the agents of a lone group."""
    if len(spec.groups) > 1:
        return {name: group.agents for name, group in spec.groups.items()}
    return {agent: (agent,) for agent in spec.agents}


def checked_sides(sides: Mapping[str, Sequence[object]], spec: TeamSpec) -> Sides:
    """Returns the user's, with their ids as text."""
    named = {name: tuple(map(str, agents)) for name, agents in sides.items()}
    seated = [agent for agents in named.values() for agent in agents]
    if unknown := {*seated} - {*spec.agents}:
        raise unknown_name("agent in sides:", min(unknown), spec.agents).about("sides")
    if len(named) < 2 or not all(named.values()) or sorted(seated) != sorted(spec.agents):
        raise UsageError(
            "it takes two sides or more, with each agent that learns on one of them. The agents "
            f"are {', '.join(spec.agents)}."
        ).about("sides")
    return named


def _named(members: Sides, kinds: Sequence[Hashable]) -> Sides:
    """Joins the `members` of one kind."""
    alike = collections.defaultdict(list)
    for name, kind in zip(members, kinds, strict=True):
        alike[kind].append(name)
    return {"+".join(x): tuple(a for name in x for a in members[name]) for x in alike.values()}
