"""Finds out whether an agent can act alone, by taking the others away."""

import numpy as np
import tree

from covey.environments.conversion import Seat
from covey.errors import UsageError
from covey.exporting.rehearsal import Rehearsal
from covey.exporting.scores import Scores
from covey.types import ByGroup, View

_ROUNDING = 1e-6


def require_independent(rehearsal: Rehearsal, scores: Scores, seat: Seat) -> None:
    """Refuses an agent whose action, memory or scores ever depend on another.

    The scores show a dependence that is too weak to have changed a choice in these episodes.
    """
    snapshot, name, column = rehearsal.snapshot, seat.group_name, seat.column

    def outcome(view: View, memory: ByGroup, noise: ByGroup) -> list[np.ndarray]:
        actions, later = snapshot.given_noise(view, memory, noise)
        found = tree.flatten(
            [actions[name], later.get(name, ()), scores(view, memory, noise)[name]]
        )
        return [np.asarray(x)[view.present[name][:, column], column] for x in found]

    def alone(by_group: ByGroup) -> ByGroup:
        kept = tree.map_structure(np.zeros_like, by_group)
        if name in kept:
            for blank, x in zip(*map(tree.flatten, (kept[name], by_group[name])), strict=True):
                blank[:, column] = x[:, column]
        return kept

    def among_twins(by_group: ByGroup) -> ByGroup:
        """They are its neighbours, where those are whoever is near."""
        places = [column] * seat.group.size
        return {
            k: tree.map_structure(lambda x: np.asarray(x)[:, places], x) if k == name else x
            for k, x in by_group.items()
        }

    def decide(view: View, memory: ByGroup, noise: ByGroup) -> tuple[ByGroup, ByGroup]:
        unseen = view._replace(observation=alone(view.observation), present=alone(view.present))
        expected, companies = outcome(unseen, alone(memory), noise), [(view, memory)]
        if not seat.group.turns:
            companies.append((View(*map(among_twins, view[:4])), among_twins(memory)))
        for company in companies:
            pairs = zip(outcome(*company, noise), expected, strict=True)
            if not all(np.allclose(x, y, _ROUNDING, _ROUNDING, equal_nan=True) for x, y in pairs):
                raise UsageError(
                    f"agent {seat.agent!r} cannot run alone: its policy acts centrally, on what "
                    "other agents observe or do. Leave out --agent to export the whole team."
                )
        return snapshot.given_noise(view, memory, noise)

    rehearsal.play(decide)
