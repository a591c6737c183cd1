"""Hands weights to an evaluator in another process, and records what it finds."""

import reverb

from covey.nodes.control import CANDIDATE
from covey.nodes.trainer import TrainerNode
from covey.replay import latest, reports


class Evaluations:
    """Training never waits for an evaluation. A slow evaluator skips some instead."""

    def __init__(self, node: TrainerNode, client: reverb.Client) -> None:
        self._node, self._client = node, client
        self._published: int | None = None

    def offer(self) -> int | None:
        """Publishes the weights that the evaluator should be playing, and returns their steps."""
        if not self._node.candidates:
            return None
        steps = self._node.candidates[0][0]
        if steps != self._published:
            latest.put(self._client, CANDIDATE, self._node.to_evaluate())
            self._published = steps
        return steps

    def record(self, report: reports.Report) -> None:
        """Ignores a restarted evaluator that has repeated the last one's work."""
        if self._node.candidates and report["steps"] == self._node.candidates[0][0]:
            self._node.add_evaluation(report["episodes"])
