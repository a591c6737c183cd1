"""What each critic sees, as sets of agents that any critic body can read."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tree

from covey.networks.layers import with_identity
from covey.specs import TeamSpec

TEAM = "team"  # The name of the one critic of a whole team.


class Nodes(NamedTuple):
    """Agents of one group, as each of a set of critics sees them. Absent ones are all zero.

    Attributes:
        features: `[batch, time, critic, node, feature]`.
        action: `[batch, time, critic, node, action.size]`.
        present: float32 `[batch, time, critic, node, 1]`.
    """

    features: tf.Tensor
    action: tf.Tensor
    present: tf.Tensor


def neighbour_tables(
    spec: TeamSpec, group: str, neighbours: Mapping[str, Sequence[str]] | None
) -> dict[str, np.ndarray]:
    """Returns whom each agent of `group` sees besides itself.

    Args:
        spec: the team.
        group: the group of the critics.
        neighbours: the ids that each id sees, or None for everybody.

    Returns:
        For each group that is seen, `[critic, node]` indices into it. The group's size stands for
        an empty place.
    """
    tables = {}
    for name, other in spec.groups.items():
        rows = []
        for index, agent in enumerate(spec.groups[group].agents):
            if neighbours is not None:
                listed = [x for x in dict.fromkeys(neighbours.get(agent, ())) if x != agent]
                rows.append([other.agents.index(x) for x in listed if x in other.agents])
            elif name == group:
                # Counted from the agent itself, so that shared weights meet one layout.
                rows.append([(index + k) % other.size for k in range(1, other.size)])
            else:
                rows.append(list(range(other.size)))
        if width := max(map(len, rows)):
            tables[name] = np.array([row + [other.size] * (width - len(row)) for row in rows])
    return tables


def labelled(agents: Nodes) -> Nodes:
    """Adds to the features of `[batch, time, agent, ...]` arrays each present agent's index."""
    return agents._replace(features=with_identity(agents.features) * agents.present)


def whole_group(agents: Nodes) -> Nodes:
    """Shows `[batch, time, agent, ...]` arrays to a single critic."""
    return tree.map_structure(lambda values: values[:, :, None], agents)


def only_itself(agents: Nodes) -> Nodes:
    """Shows each agent of `[batch, time, agent, ...]` arrays to its own critic."""
    return tree.map_structure(lambda values: values[:, :, :, None], agents)


def others(agents: Nodes, table: np.ndarray) -> Nodes:
    """Picks from `[batch, time, agent, ...]` arrays by a `[critic, node]` neighbour table.

    No gradient reaches these actions, so each policy climbs its own critic alone.
    """

    def pick(values: tf.Tensor) -> tf.Tensor:
        if table.max() == values.shape[2]:
            values = tf.pad(values, [[0, 0], [0, 0], [0, 1], [0, 0]])
        return tf.gather(values, table, axis=2)

    return tree.map_structure(pick, agents._replace(action=tf.stop_gradient(agents.action)))


def shuffled(nodes: Nodes, seed: tf.Tensor) -> Nodes:
    """Reorders the nodes, all fields together, by an int64 `[2]` seed."""
    order = tf.argsort(tf.random.stateless_uniform([nodes.present.shape[3]], seed))
    return tree.map_structure(lambda values: tf.gather(values, order, axis=3), nodes)
