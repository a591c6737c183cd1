"""Plays an environment before it has a spec, to find out how it is to be read."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from covey.environments import conversion
from covey.environments.actions import element_at, in_parts
from covey.environments.adapters import spaces
from covey.environments.adapters.game import Game, Outcome
from covey.environments.adapters.outcomes import endings
from covey.environments.random_play import random_actions
from covey.specs import ArraySpec, GroupSpec, TeamSpec

SEED = 0


@contextlib.contextmanager
def repeatably() -> Iterator[None]:
    """Lends the block global generators from `SEED`, so that every copy finds the same."""
    generators: list[Any] = [np.random.random.__self__, random]  # type: ignore[attr-defined]
    states = generators[0].get_state(legacy=False), random.getstate()
    for generator in generators:
        generator.seed(SEED)
    try:
        yield
    finally:
        generators[0].set_state(states[0])
        random.setstate(states[1])


def playing(outcome: Outcome) -> list[Any]:
    return [x for x in outcome.agents if x in outcome.observations and not any(endings(outcome, x))]


class Sampler:
    """Draws random legal actions for whoever is playing."""

    def __init__(self, game: Game) -> None:
        self._game, self._rng = game, np.random.default_rng(SEED)

    def actions(self, outcome: Outcome) -> dict[Any, Any]:
        return {agent: self._action(agent, outcome) for agent in playing(outcome)}

    def _action(self, agent: Any, outcome: Outcome) -> Any:
        mask = conversion.find_mask(outcome.observations[agent], outcome.infos.get(agent))
        action = spaces.action_spec(self._game.spaces_of(agent)[1], str(agent), mask is not None)
        alone = TeamSpec({"alone": GroupSpec((str(agent),), ArraySpec(()), action)})
        view, (seat,) = alone.blank_view(1), conversion.seats_of(alone).values()
        conversion.write_agent(view, 0, seat, 0, {conversion.MASK_KEY: mask})
        drawn = random_actions(alone, view, self._rng)["alone"]
        return element_at(action, in_parts(action, drawn), (0, 0))
