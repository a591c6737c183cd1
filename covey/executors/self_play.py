"""Plays the sides that the learner leaves to snapshots of its earlier self."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from covey.environments.wrappers.opposed import EVERY_SIDE, only, score
from covey.executors.epsilon_greedy import epsilon_greedy
from covey.executors.runner import PolicyActor
from covey.networks.policy import Policy
from covey.types import ByGroup, View

# Among an executor's statistics: for each game, the snapshot's steps and the learner's score.
GAMES = "games against the pool"

# Returns a snapshot of the pool: the steps behind it, and its weights.
Draw = Callable[[np.random.Generator], tuple[int, Sequence[np.ndarray]]]

_ROUNDS_BETWEEN_DRAWS = 16  # A draw costs about as much as a few steps.
_NOBODY, _RANDOM_PLAY = -1, -2


class PoolOpponents:
    """Each snapshot in play costs a call at every step, so the copies share two.

    New episodes meet the one that was drawn last. The other is replaced once its own have ended.
    """

    def __init__(
        self,
        make_policy: Callable[[], Policy],
        draw: Draw,
        share: float,
        random_share: float,
        epsilon: float,
        num_sides: int,
        num_copies: int,
        rng: np.random.Generator,
        statistics: dict[str, list[Any]],
    ) -> None:
        """They have a `share` of the episodes, and random play a `random_share` of those.

        An `epsilon` of the snapshots' own moves are random. Their results go to the `statistics`.
        """
        self._policies = [make_policy(), make_policy()]
        self._actors = [PolicyActor(x, num_copies, rng) for x in self._policies]
        self._variables = [[*x.variables] for x in self._policies]  # For a repeatable checkpoint.
        self._draw, self._num_sides = draw, num_sides
        self._share, self._random_share = share, random_share
        self._epsilon, self._rng, self._statistics = epsilon, rng, statistics
        self._steps, self._newest, self._rounds_since_draw = [0, 0], 0, _ROUNDS_BETWEEN_DRAWS
        self._met = np.full(num_copies, _NOBODY)  # Which of the two each copy plays against.
        self._sides = np.full(num_copies, EVERY_SIDE)

    def next_sides(self, copies: np.ndarray, returns: np.ndarray | None) -> np.ndarray:
        if returns is not None:
            scores = score(returns, self._sides[copies])
            for met, result in zip(self._met[copies], scores.tolist(), strict=True):
                if met not in (_NOBODY, _RANDOM_PLAY):
                    self._statistics[GAMES].append((self._steps[met], result))
        self._met[copies] = _NOBODY
        older = 1 - self._newest
        if self._rounds_since_draw >= _ROUNDS_BETWEEN_DRAWS and older not in self._met:
            self._steps[older], weights = self._draw(self._rng)
            self._policies[older].load(weights)
            self._newest, self._rounds_since_draw = older, 0
        toss = self._rng.random(len(copies))
        opposed, at_random = toss < self._share, toss < self._share * self._random_share
        self._met[copies] = np.select([at_random, opposed], [_RANDOM_PLAY, self._newest], _NOBODY)
        sides = self._rng.integers(self._num_sides, size=len(copies))
        self._sides[copies] = np.where(opposed, sides, EVERY_SIDE)
        return self._sides[copies]

    def act(self, view: View) -> ByGroup:
        self._rounds_since_draw += 1
        spec = self._policies[0].spec
        actions = spec.blank_actions(len(self._met))
        for index, actor in enumerate(self._actors):
            own = {name: x & (self._met == index)[:, None] for name, x in view.present.items()}
            if any(x.any() for x in own.values()):
                for name, chosen in actor(only(view, own)).items():
                    actions[name][own[name]] = chosen[own[name]]
        epsilon = np.where(self._met == _RANDOM_PLAY, 1, self._epsilon)[:, None, None]
        return epsilon_greedy(spec, view, actions, epsilon, self._rng) if epsilon.any() else actions
