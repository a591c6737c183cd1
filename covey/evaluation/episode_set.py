"""Episodes that several players play alike, so that their scores can be paired."""

import contextlib
import dataclasses
import functools
import itertools
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import tree

from covey.environments.base import Environment
from covey.environments.rivalry import Sides
from covey.evaluation.play import play
from covey.evaluation.players import Lineup, Player
from covey.evaluation.seats import MakeActor, Table
from covey.evaluation.step_table import StepTable
from covey.evaluation.watching import Moment, Watched, Watcher
from covey.executors.episodes import Episodes


class Played(NamedTuple):
    """`starts` has a mark for each episode, which is equal where two began alike."""

    episodes: Episodes
    starts: list[int]

    def same_starts(self, other: "Played") -> list[bool]:
        return [x == y for x, y in zip(self.starts, other.starts, strict=False)]


@dataclasses.dataclass(frozen=True)
class EpisodeSet:
    """Each copy takes a seed and plays its share of the episodes, as at the end of a run.

    Attributes:
        opponents: if there are any, an episode is a game against each, on each of the `sides`.
        seeded_apart: whether each episode has a seed of its own, in a new copy. What a player did
            in one then cannot change the next.
    """

    lineup: Lineup
    count: int
    seed: int
    copies: int
    opponents: Mapping[str, Player]
    sides: Sides
    seeded_apart: bool = False

    def play(self, player: MakeActor, name: str = "", table: StepTable | None = None) -> Played:
        """Adds the steps to any `table`, under the player's `name`."""
        share = self.copies if self.seeded_apart else self.count
        parts = [
            self._part(first, share)._play(player, name, table, first)
            for first in range(0, self.count, share)
        ]
        # A measure that some parts never showed was 0 in them.
        episodes = {
            measure: [value for x, _ in parts for value in x.get(measure, [0.0] * len(x["length"]))]
            for measure in dict.fromkeys(measure for x, _ in parts for measure in x)
        }
        return Played(episodes, [start for x in parts for start in x.starts])

    def _part(self, first: int, count: int) -> "EpisodeSet":
        later_seed = int(np.random.SeedSequence([self.seed, first]).generate_state(1)[0])
        seed = later_seed if first else self.seed
        return dataclasses.replace(self, count=min(count, self.count - first), seed=seed)

    def _play(self, player: MakeActor, name: str, table: StepTable | None, first: int) -> Played:
        seats, starts = self._seats(), list[_Starts]()

        def watched(environment: Environment) -> Environment:
            starts.append(_Starts(environment))
            watchers: list[Watcher] = [starts[-1].add]
            if table:
                labels, agents = next(seats)
                groups = environment.spec.groups.items()
                frozen = {x for k, g in groups if k in self.lineup.players for x in g.agents}
                scored = {*(agents or environment.spec.agents)} - frozen
                watchers.append(table.begin(environment, {"player": name, **labels}, scored, first))
            return Watched(environment, self.count, watchers)

        lineup = dataclasses.replace(self.lineup, wrap=watched)
        make = functools.partial(lineup.make, self.copies, self.seed)
        if self.opponents:
            opponents = {label: x.team_actor for label, x in self.opponents.items()}
            episodes = Table(make, self.sides, self.count, self.seed).rounds(player, opponents)
        else:
            with contextlib.closing(make()) as made:
                episodes = play(made, player(made.spec, self.copies, self.seed), self.count)
        assert episodes is not None
        return Played(episodes, [*map(hash, zip(*(x.marks() for x in starts), strict=False))])

    def _seats(self) -> Iterator[tuple[dict[str, str], tuple[str, ...]]]:
        """Yields what tells the games apart, and the player's agents, in the order of `rounds`."""
        if not self.opponents:
            yield {}, ()
        for opponent, (side, agents) in itertools.product(self.opponents, self.sides.items()):
            yield {"opponent": opponent, "side": side}, tuple(agents)


class _Starts:
    """Notes what the team first saw in each episode."""

    def __init__(self, environment: Environment) -> None:
        found = environment.independence
        self._is_left_to_chance = not (found and found.deterministic)
        self._steps = 0
        self._seen: dict[int, tuple[int, int]] = {}  # A checksum, and the steps before it.

    def add(self, moment: Moment) -> None:
        for copy in np.flatnonzero(moment.counted & (moment.age == 0)):
            checksum = 0
            for array in tree.flatten(moment.view):
                checksum = zlib.crc32(array[copy].tobytes(), checksum)
            self._seen[moment.episode[copy]] = checksum, self._steps
        self._steps += 1

    def marks(self) -> list[int]:
        """Where all look alike at first, only equal steps before them suggest the same luck."""
        seen = [x for _, x in sorted(self._seen.items())]
        is_hidden = self._is_left_to_chance and len({checksum for checksum, _ in seen}) == 1
        return [hash((checksum, steps * is_hidden)) for checksum, steps in seen]
