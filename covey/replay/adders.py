"""Turns the steps of a batched environment into rows of replay."""

import abc
from collections.abc import Collection, Sequence

import numpy as np
import tree

from covey.replay.horizon import Horizon
from covey.replay.late_rewards import LateRewards
from covey.replay.packing import joined_rows
from covey.replay.writer import BlockWriter
from covey.specs import TeamSpec
from covey.types import ENTROPY, ByGroup, Experience, Nest, Record, Rollout, Step, View


def make_record(view: View, action: ByGroup, step: Step, extras: dict[str, Nest]) -> Record:
    """Joins a `[batch, ...]` view and action with the step that followed."""
    changes = np.concatenate([*step.last.values(), *step.reached.first.values()], axis=1)
    team_discount = np.concatenate(list(step.discount.values()), axis=1).max(axis=1)
    if not team_discount.all():
        staying = [view.present[name] & ~last for name, last in step.last.items()]
        handed_on = ~step.over & ~np.concatenate(staying, axis=1).any(axis=1)  # To those who join.
        team_discount[(team_discount == 0) & handed_on] = 1
    return Record(
        view=view,
        action=action,
        reward=step.reward,
        discount=step.discount,
        last=step.last,
        team_discount=team_discount,
        over=step.over,
        cut=step.over | changes.any(axis=1),
        reached=step.reached,
        extras=extras,
    )


def blank_rows(spec: TeamSpec, time: int, extras: dict[str, Nest] | None = None) -> Experience:
    """Returns one row of padding, `[1, time, ...]`. `extras` are `[1, ...]` already."""
    return Experience(
        view=spec.blank_view(1, time + 1),
        action=spec.blank_actions(1, time),
        reward=spec.per_agent(1, time, fill=np.float32(0)),
        discount=spec.per_agent(1, time, fill=np.float32(0)),
        last=spec.per_agent(1, time, fill=False),
        team_discount=np.zeros((1, time), np.float32),
        valid=np.zeros((1, time), bool),
        extras=extras or {},
    )


def blank_entropy(spec: TeamSpec, *trail: int) -> dict[str, ByGroup]:
    """Returns that extra of one transition, `[1, 1, agent, *trail]`."""
    groups = spec.groups.items()
    return {ENTROPY: {name: np.zeros((1, 1, g.size, *trail), np.float32) for name, g in groups}}


def stacked(records: Sequence[Record]) -> Record:
    """Joins `[batch, ...]` records into a `[time, batch, ...]` history."""
    fields = zip(*map(tree.flatten, records), strict=True)
    return tree.unflatten_as(records[0], [*map(np.array, fields)])


def windows(
    history: Nest, copy: np.ndarray, start: np.ndarray, end: np.ndarray, length: int
) -> Nest:
    """Returns `[rows, length, ...]` from `[time, batch, ...]`, with zeros past each row's end.

    `copy`, `start` and `end` are `[rows]`: whose steps each row holds, and its first and last.
    """
    steps = start[:, None] + np.arange(length)
    held, padding = np.minimum(steps, end[:, None]), steps > end[:, None]

    def take(values: np.ndarray) -> np.ndarray:
        taken = values[held, copy[:, None]]
        taken[padding] = 0
        return taken

    return tree.map_structure(take, history)


class Adder(abc.ABC):
    """Collects records, and makes rows of many at once.

    Attributes:
        horizon: ends the values of episodes, if the builder has set one.
    """

    horizon: Horizon | None = None

    def __init__(
        self, writer: BlockWriter, rng: np.random.Generator, late_rewards: LateRewards | None = None
    ) -> None:
        """Without `late_rewards`, a reward to an agent that has left stays where it fell."""
        self._late_rewards = late_rewards
        self._writer = writer
        self._rng = rng
        self._records: list[Record] = []

    @property
    def rows_written(self) -> int:
        return self._writer.rows_written

    @property
    def open_rounds(self) -> int:
        """How many records wait for their rows."""
        return len(self._records)

    def add(self, record: Record) -> None:
        record = self.horizon.add(record) if self.horizon else record
        self._records.append(self._late_rewards.add(record) if self._late_rewards else record)

    def write(self, flush: bool = False) -> None:
        """Sends the finished rows. With `flush`, the open ones end here and go too.

        Those that wait for late rewards go on waiting, as they would teach a wrong return.
        """
        if parts := [rows for rows in self._finished_rows(flush) if rows is not None]:
            packed = joined_rows(*map(self._writer.layout.pack, parts))
            order = self._rng.permutation(len(packed[0]))  # Blocks are sampled whole.
            self._writer.write(tuple(matrix.take(order, axis=0) for matrix in packed))
        if flush:
            self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def _finished_rows(self, flush: bool) -> tuple[Nest, Nest]:
        """Returns the new rows, and those that have waited for late rewards. Either may be None."""
        if not (late := self._late_rewards):
            return self._take_rows(flush), None
        late.credit(self._records)
        released, rows = late.release(), self._take_rows(flush)
        return None if rows is None else late.hold_back(rows), released

    @abc.abstractmethod
    def _take_rows(self, flush: bool) -> Experience | Rollout | None:
        """Returns the finished rows, if any, and drops the records that only they needed."""


class NStepAdder(Adder):
    """Makes one n-step transition for every step. n shrinks before a cut."""

    def __init__(
        self,
        writer: BlockWriter,
        rng: np.random.Generator,
        n_step: int,
        discount: float,
        trails: Collection[str] = (),
        late_rewards: LateRewards | None = None,
    ) -> None:
        """A row keeps the extras of its first step, and those named in `trails` of every step."""
        super().__init__(writer, rng, late_rewards)
        self._n_step = n_step
        self._discount = discount
        self._trails = trails

    def add(self, record: Record) -> None:
        if ENTROPY in self._writer.layout.structure.extras and ENTROPY not in record.extras:
            # The executor is a user's, which does not say how likely its actions were.
            unknown = {name: self._no_entropy(name, len(record.over)) for name in record.reward}
            record = record._replace(extras=record.extras | {ENTROPY: unknown})
        super().add(record)

    def _no_entropy(self, group: str, batch: int) -> np.ndarray:
        """Returns one step's zeros. A row's have an axis of time, and in a trail one of steps."""
        shape = self._writer.layout.shapes[f"extras/{ENTROPY}/{group}"]
        return np.zeros((batch, *shape[1 : -1 if ENTROPY in self._trails else None]), np.float32)

    def _take_rows(self, flush: bool) -> Experience | None:
        num_starts = len(self._records) - (0 if flush else self._n_step - 1)
        if num_starts <= 0:
            return None
        history = stacked(self._records)
        del self._records[:num_starts]
        return n_step_rows(history, num_starts, self._n_step, self._discount, self._trails)


def n_step_rows(
    history: Record, num_starts: int, n_step: int, gamma: float, trails: Collection[str] = ()
) -> Experience:
    """Returns `[num_starts * batch, 1, ...]` transitions for a `[time, batch, ...]` history.

    The extras named in `trails` gain a last axis of `n_step`, which is zero past the row's end.
    Trainers sum those with powers of γ alone, so a step with a discount of its own is then a row.
    """
    length, num_copies = history.cut.shape
    start, copy = np.divmod(np.arange(num_starts * num_copies), num_copies)
    end = start.copy()

    def at(steps: np.ndarray, nest: Nest) -> Nest:
        """Picks `[rows, ...]`. NumPy takes by one index several times as fast as by two."""
        places = steps * num_copies + copy
        return tree.map_structure(
            lambda x: x.reshape(length * num_copies, *x.shape[2:]).take(places, axis=0), nest
        )

    reward, discount, team_discount = at(
        start, (history.reward, history.discount, history.team_discount)
    )
    entropies = {} if ENTROPY in trails else history.extras.get(ENTROPY, {})
    entropy = tree.map_structure(np.zeros_like, at(start, entropies))
    stops = history.cut
    if trails:
        discounted = (history.team_discount < 1) & ~(history.over & (history.team_discount == 0))
        stops = stops | discounted
        stops[:-1] |= discounted[1:]
    for _ in range(n_step - 1):
        growing = ~at(end, stops) & (end + 1 < length)
        end += growing
        for name in reward:
            fields = history.view.present, history.reward, history.discount
            acting, paid, kept = at(end, [x[name] for x in fields])
            weight = np.where(acting, discount[name], team_discount[:, None]) * growing[:, None]
            reward[name] += gamma * weight * paid
            if entropy:
                entropy[name] += ((gamma * weight * acting).T * at(end, entropies[name]).T).T
            discount[name] *= np.where(growing[:, None], gamma * kept, np.float32(1))
        team_discount *= np.where(growing, gamma * at(end, history.team_discount), np.float32(1))

    def one_step(nest: Nest) -> Nest:
        return tree.map_structure(lambda values: values[:, None], nest)

    def trail(nest: Nest) -> Nest:
        steps = windows(nest, copy, start, end, n_step)
        return tree.map_structure(lambda values: np.moveaxis(values, 1, -1), steps)

    extras = {
        key: trail(nest) if key in trails else at(start, nest)
        for key, nest in history.extras.items()
    } | ({ENTROPY: entropy} if entropy else {})
    views = at(start, history.view), at(end, history.reached)
    return Experience(
        view=tree.map_structure(lambda *pair: np.stack(pair, axis=1), *views),
        action=one_step(at(start, history.action)),
        reward=one_step(reward),
        discount=one_step(discount),
        last=one_step(at(end, history.last)),
        team_discount=one_step(team_discount),
        valid=np.ones((len(start), 1), bool),
        extras=one_step(extras),
    )
