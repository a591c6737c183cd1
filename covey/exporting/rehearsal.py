"""Plays the episodes on which an export is checked."""

import contextlib
import dataclasses
from collections.abc import Callable

import numpy as np

from covey.environments.random_play import random_actions
from covey.evaluation.play import copies_for, play
from covey.evaluation.players import Lineup
from covey.executors.sampling import team_noise
from covey.runs.snapshots import Snapshot
from covey.types import ByGroup, View

_LONGEST_EPISODE = 5000

# Takes what `Snapshot.given_noise` does, and returns the same.
Decide = Callable[[View, ByGroup, ByGroup], tuple[ByGroup, ByGroup]]


@dataclasses.dataclass(frozen=True)
class Rehearsal:
    """A snapshot in an environment that it fits. With `sample`, it is given noise."""

    snapshot: Snapshot
    lineup: Lineup
    sample: bool
    episodes: int
    seed: int

    def play(self, decide: Decide) -> int:
        """Lets `decide` act in the snapshot's place. Returns how many episodes that made.

        Every second copy acts at random instead, to reach states that a policy keeps away from.
        """
        team, rng = self.snapshot.description.team, np.random.default_rng(self.seed)
        with contextlib.closing(self.lineup.make(1, self.seed)) as first:
            copies = copies_for(self.episodes, first.spec, first.vectorised, first.most_copies)
        memory = self.snapshot.initial_memory(copies)
        strays = (np.arange(copies) % 2 == 1)[:, None, None]

        def act(view: View) -> ByGroup:
            nonlocal memory
            noise = team_noise(team, copies, rng) if self.sample else {}
            actions, memory = decide(view, memory, noise)
            at_random = random_actions(team, view, rng)
            return {name: np.where(strays, x, actions[name]) for name, x in at_random.items()}

        with contextlib.closing(self.lineup.make(copies, self.seed)) as environment:
            actor = self.snapshot.regrouped(act, copies, {x: x for x in environment.spec.groups})
            played = play(environment, actor, self.episodes, _LONGEST_EPISODE)
        assert played is not None
        return len(played["length"])
