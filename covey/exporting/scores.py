"""Reads the scores behind a snapshot's choices, which its results do not show."""

import numpy as np
import tensorflow as tf

from covey.exporting.graphs import FrozenGraph, ancestors
from covey.runs.signatures import Signature
from covey.runs.snapshots import Snapshot
from covey.types import ByGroup, View


class Scores:
    """Finds them in its graph, as what each last argmax on the way to an action reads."""

    def __init__(self, snapshot: Snapshot, sample: bool) -> None:
        team = snapshot.description.team
        self._signature = Signature(team, snapshot.initial_memory(1), sample)
        graph, scores = FrozenGraph(self._signature.function(snapshot.model)), {}
        for name in team.groups:
            ports = [x for x in self._signature.outputs if (x.field, x.group) == ("action", name)]
            found = ancestors([graph.outputs[x.name] for x in ports], _is_argmax)
            scores[name] = [op.inputs[0] for op in found if _is_argmax(op)]
        self._function = graph.function.prune([*graph.inputs.values()], scores)

    def __call__(self, view: View, memory: ByGroup, noise: ByGroup) -> dict[str, list[np.ndarray]]:
        """Returns `[batch, agent, options]` for each choice of each group, masked and with noise.

        The arguments are those of `Snapshot.given_noise`.
        """
        inputs = self._signature.feed(view, memory, noise).values()
        found = self._function(*map(tf.constant, inputs))
        return {
            name: [x.numpy() for x in each if x.shape[:-1] == view.present[name].shape]
            for name, each in found.items()
        }


def _is_argmax(op: tf.Operation) -> bool:
    return op.type == "ArgMax"
