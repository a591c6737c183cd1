"""Steps an environment's copies in other processes: for speed, apart, or under its own Python."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tree

from covey.environments import signals
from covey.environments.adapters.factories import GameMaker
from covey.environments.adapters.seeding import CopySeed, Seeding
from covey.environments.adapters.under_way import EpisodeUnderWay
from covey.environments.adapters.workers import worker_for
from covey.environments.base import Environment
from covey.errors import UsageError
from covey.types import ByGroup, Nest, Step, View

MOST_WORKERS = 256


class Pool(Environment):
    """Each worker steps a share of the copies. Their number changes no result."""

    def __init__(
        self,
        make_game: GameMaker,
        seeds: Sequence[CopySeed],
        with_state: bool,
        seeding: Seeding,
        workers: int,
    ) -> None:
        """Takes what `Copies` does."""
        self.num_copies = len(seeds)
        shares = np.array_split(np.arange(len(seeds)), min(workers, len(seeds)))
        self._rows = [slice(share[0], share[-1] + 1) for share in shares]
        packed = make_game.for_worker()
        with contextlib.ExitStack() as opened:
            started = (worker_for(make_game, fresh=seeding.alone) for _ in shares)
            self._workers = [*map(opened.enter_context, started)]
            for worker, rows in zip(self._workers, self._rows, strict=True):
                worker.send("make", packed, seeds[rows], with_state, seeding)
            declared = self._answers()
            if any(each["spec"] != declared[0]["spec"] for each in declared):
                raise UsageError("the environment's agents or spaces differ from copy to copy.")
            vars(self).update(declared[0])
            self._opened = opened.pop_all()

    def reset(self) -> View:
        for worker in self._workers:
            worker.send("reset")
        return _joined(self._answers())

    def step(self, actions: ByGroup) -> Step:
        for worker, rows in zip(self._workers, self._rows, strict=True):
            worker.send("step", {name: np.asarray(x[rows]) for name, x in actions.items()})
        steps: list[Step] = self._answers()
        if len(steps) == 1:
            return steps[0]
        extras = signals.joined([step.extras for step in steps], [len(x.over) for x in steps])
        return _joined([step._replace(extras={}) for step in steps])._replace(extras=extras)

    def under_way(self) -> list[EpisodeUnderWay]:
        for worker in self._workers:
            worker.send("under_way")
        return [episode for share in self._answers() for episode in share]

    def go_on(self, under_way: Sequence[EpisodeUnderWay]) -> None:
        for worker, rows in zip(self._workers, self._rows, strict=True):
            worker.send("go_on", under_way[rows])
        self._answers()

    def render(self) -> Any:
        self._workers[0].send("render")
        return self._workers[0].receive()

    def text(self) -> tuple[str | None, dict[int, str]]:
        self._workers[0].send("text")
        return self._workers[0].receive()

    def close(self) -> None:
        self._opened.close()

    def _answers(self) -> list[Any]:
        return [worker.receive() for worker in self._workers]


def _joined(parts: Sequence[Nest]) -> Nest:
    """Joins nests of `[batch, ...]` arrays along the batch."""
    return tree.map_structure(lambda *arrays: np.concatenate(arrays), *parts)
