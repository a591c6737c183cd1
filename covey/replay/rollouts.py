"""Makes rows that are whole rollouts, for on-policy agents."""

from collections.abc import Sequence

import numpy as np
import tree

from covey.replay.adders import Adder, Record
from covey.replay.writer import BlockWriter
from covey.specs import TeamSpec
from covey.types import Nest, Rollout


def blank_rollout(spec: TeamSpec, time: int, extras: dict[str, Nest]) -> Rollout:
    """Returns one row of padding, `[1, time, ...]`. `extras` are `[1, ...]` already."""
    return Rollout(
        view=spec.blank_view(1, time),
        action=spec.blank_actions(1, time),
        reward=spec.per_agent(1, time, fill=np.float32(0)),
        discount=spec.per_agent(1, time, fill=np.float32(0)),
        last=spec.per_agent(1, time, fill=False),
        team_discount=np.zeros((1, time), np.float32),
        over=np.zeros((1, time), bool),
        reached=spec.blank_view(1, time),
        valid=np.zeros((1, time), bool),
        extras=extras,
    )


class RolloutAdder(Adder):
    """Gives every writer a row for each copy, in their order, once `length` rounds are played."""

    def __init__(
        self, writers: Sequence[BlockWriter], rng: np.random.Generator, length: int
    ) -> None:
        super().__init__(writers[0], rng)
        self._writers, self._length = writers, length

    def write(self, flush: bool = False) -> None:
        while (rows := self._take_rows(flush)) is not None:
            packed = self._writer.table.layout.pack(rows)
            # The first table's rows make a call due, so it gets them last.
            for writer in reversed(self._writers):
                writer.write(packed)

    def close(self) -> None:
        for writer in self._writers:
            writer.close()

    def _take_rows(self, flush: bool) -> Rollout | None:
        if len(self._records) < (1 if flush else self._length):
            return None
        records, self._records = self._records[: self._length], self._records[self._length :]
        return _rollouts(records, self._length)


def _rollouts(records: Sequence[Record], length: int) -> Rollout:
    """Returns `[batch, length, ...]` for up to `length` records, with padding after them."""

    def in_time(*steps: np.ndarray) -> np.ndarray:
        return np.stack([*steps, *[np.zeros_like(steps[0])] * (length - len(steps))], axis=1)

    fields = tree.map_structure(in_time, *records)._asdict()
    if "memory" in fields["extras"]:
        fields["extras"]["memory"] = records[0].extras["memory"]
    valid = np.zeros_like(fields.pop("cut"))
    valid[:, : len(records)] = True
    return Rollout(valid=valid, **fields)
