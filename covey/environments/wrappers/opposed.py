"""Leaves some sides to opponents, who may change with every episode."""

from typing import Protocol

import numpy as np
import tree

from covey.environments.base import Environment
from covey.environments.rivalry import Sides
from covey.environments.signals import SIDES
from covey.environments.wrappers.base import Wrapper
from covey.types import ByGroup, Step, View

EVERY_SIDE = -1


class Opponents(Protocol):
    def next_sides(self, copies: np.ndarray, returns: np.ndarray | None) -> np.ndarray:
        """Returns the side that is not theirs, or `EVERY_SIDE`, in each episode that begins.

        Args:
            copies: int `[episode]`.
            returns: `[episode, side]`, of the episodes that have just ended there, if any did.
        """

    def act(self, view: View) -> ByGroup:
        """Returns `[batch, agent, ...]` actions, for a view in which only they are present."""


class Opposed(Wrapper):
    """Shows the opponents' agents as absent and unpaid. The spec and the state stay whole."""

    def __init__(self, inner: Environment, sides: Sides, opponents: Opponents) -> None:
        super().__init__(inner, inner.spec)
        self._opponents, self._names = opponents, [*sides]
        self._members = np.array([np.isin(inner.spec.agents, x) for x in sides.values()])
        self._own = np.ones((self.num_copies, self.spec.num_agents), bool)
        self._returns = np.zeros((self.num_copies, len(sides)))

    def reset(self) -> View:
        self._whole = self.inner.reset()
        self._returns[:] = 0
        self._seat(np.arange(self.num_copies), None)
        return only(self._whole, self.spec.split(self._own))

    def step(self, actions: ByGroup) -> Step:
        own, others = self.spec.split(self._own.copy()), self.spec.split(~self._own)
        theirs = self._opponents.act(only(self._whole, others))
        step = self.inner.step(
            {k: np.where(own[k][..., None], x, theirs[k]) for k, x in actions.items()}
        )
        self._whole = step.view
        rewards = self.spec.joined(step.reward) @ self._members.T / self._members.sum(axis=1)
        self._returns += rewards
        if len(ended := np.flatnonzero(step.over)):
            self._seat(ended, self._returns[ended])
            self._returns[ended] = 0
        return step._replace(
            **{
                field: _where(own, getattr(step, field)) for field in ("reward", "discount", "last")
            },
            reached=only(step.reached, own),
            view=only(step.view, self.spec.split(self._own)),
            extras=step.extras | {SIDES: dict(zip(self._names, rewards.T, strict=True))},
        )

    def _seat(self, copies: np.ndarray, returns: np.ndarray | None) -> None:
        sides = self._opponents.next_sides(copies, returns)
        self._own[copies] = self._members[sides] | (sides == EVERY_SIDE)[:, None]


def only(view: View, shown: ByGroup) -> View:
    """Returns a `[batch, ...]` view without the agents whose bool `[batch, agent]` is false."""
    return view._replace(
        observation=_where(shown, view.observation),
        legal={name: x | ~shown[name][..., None] for name, x in view.legal.items()},
        present=_where(shown, view.present),
        first=_where(shown, view.first),
    )


def score(returns: np.ndarray, side: np.ndarray | int) -> np.ndarray:
    """Returns the `[game]` share of the other sides that one beat, for `[game, side]` returns.

    A draw counts a half.
    """
    own = returns[np.arange(len(returns)), side][:, None]
    return (1 + np.sign(own - returns).sum(axis=1) / (returns.shape[1] - 1)) / 2


def _where(shown: ByGroup, values: ByGroup) -> ByGroup:
    """Zeroes `[batch, agent, ...]` values where the bool `[batch, agent]` is false."""
    return {
        name: tree.map_structure(lambda x, name=name: (x.T * shown[name].T).T, nest)
        for name, nest in values.items()
    }
