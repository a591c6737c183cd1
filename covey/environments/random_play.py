"""Uniformly random legal actions."""

import numpy as np

from covey.specs import BoxAction, TeamSpec
from covey.types import ByGroup, View


def random_actions(spec: TeamSpec, view: View, rng: np.random.Generator) -> ByGroup:
    """Returns `[batch, agent, ...]` actions in Covey's units, for a view of `[batch, ...]`."""
    actions = {}
    for name, group in spec.groups.items():
        shape = (*view.present[name].shape, group.action.size)
        draws = rng.random(shape, np.float32)
        if isinstance(group.action, BoxAction):
            actions[name] = 2 * draws - 1
            continue
        # The largest of independent draws is equally likely to be any legal option.
        if group.masked:
            draws[~view.legal[name]] = -1
        by_choice = np.split(draws, np.cumsum(group.action.choices)[:-1], axis=-1)
        actions[name] = np.stack([d.argmax(-1) for d in by_choice], -1).astype(np.int32)
    return actions
