"""Slices and cleans batches of experience."""

import tensorflow as tf
import tree

from covey.losses.masks import zero_where_not
from covey.types import ByGroup, Experience, Nest, View


def in_time(nest: Nest, steps: slice) -> Nest:
    """Slices `[batch, time, ...]` tensors along time."""
    return tree.map_structure(lambda values: values[:, steps], nest)


def acted(batch: Experience) -> ByGroup:
    """Returns bool `[batch, time, agent]`: who took each real step."""
    return {name: x[:, :-1] & batch.valid[..., None] for name, x in batch.view.present.items()}


def cleaned(batch: Experience) -> Experience:
    """Blanks padding and absent agents, so that nothing that they hold can matter."""
    real_view = tf.concat([batch.valid[:, :1], batch.valid], axis=1)
    present = {name: x & real_view[..., None] for name, x in batch.view.present.items()}
    actors = acted(batch)

    def only(masks: ByGroup, values: ByGroup) -> ByGroup:
        return {name: zero_where_not(masks[name], nest) for name, nest in values.items()}

    view = View(
        observation=only(present, batch.view.observation),
        legal={name: x | ~present[name][..., None] for name, x in batch.view.legal.items()},
        present=present,
        first=only(present, batch.view.first),
        state=zero_where_not(real_view, batch.view.state),
    )
    extras = zero_where_not(batch.valid[:, 0], batch.extras)
    if "memory" in extras:
        veterans = {name: x[:, 0] & ~view.first[name][:, 0] for name, x in present.items()}
        extras["memory"] = only(veterans, extras["memory"])
    return Experience(
        view=view,
        action=only(actors, batch.action),
        reward=only(actors, batch.reward),
        discount=only(actors, batch.discount),
        last=only(actors, batch.last),
        team_discount=zero_where_not(batch.valid, batch.team_discount),
        valid=batch.valid,
        extras=extras,
    )
