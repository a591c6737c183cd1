"""The snapshots that self-play draws its opponents from.

Vinyals et al., "Grandmaster level in StarCraft II using multi-agent reinforcement learning".
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import reverb

from covey.nodes.control import POOL, POOL_PROBABILITIES
from covey.replay import latest

_DECAY = 0.99  # Of the earlier games against a snapshot, at each further one.
_SCORES = "scores"


@dataclasses.dataclass
class Member:
    """`points` and `games` are the learner's against it, with the older ones decayed."""

    weights: Sequence[np.ndarray]
    points: float = 0.0
    games: float = 0.0

    @property
    def score(self) -> float:
        return self.points / self.games if self.games else 0.5


class SnapshotPool:
    """When it is full, it thins out where its snapshots lie closest. The first and the last stay.

    Attributes:
        members: by the steps behind them, oldest first.
    """

    def __init__(self, size: int, period: int, prioritised: bool) -> None:
        self.members: dict[int, Member] = {}
        self._size, self._period, self._prioritised = size, period, prioritised

    def is_due(self, steps: int) -> bool:
        return not self.members or steps // self._period > max(self.members) // self._period

    def add(self, steps: int, weights: Sequence[np.ndarray]) -> None:
        self.members[steps] = Member(weights)
        while len(self.members) > self._size:
            kept = np.array([*self.members])
            del self.members[kept[1 + np.argmin(kept[2:] - kept[:-2])]]

    def record(self, games: Iterable[Sequence[float]]) -> None:
        """Takes a snapshot's steps and the learner's score, for each game."""
        for steps, points in games:
            if member := self.members.get(int(steps)):
                member.points = _DECAY * member.points + points
                member.games = _DECAY * member.games + 1

    @property
    def probabilities(self) -> np.ndarray:
        """`[member]`. Prioritised ones go by (1 - x)², for the learner's score x."""
        weights = np.array([(1 - x.score) ** 2 for x in self.members.values()])
        weights = weights if self._prioritised and weights.any() else np.ones_like(weights)
        return weights / weights.sum()

    def draw(self, rng: np.random.Generator) -> tuple[int, Sequence[np.ndarray]]:
        steps = int(rng.choice([*self.members], p=self.probabilities))
        return steps, self.members[steps].weights

    def metrics(self) -> dict[str, float]:
        met = [x.score for x in self.members.values() if x.games]
        scores = (
            {"pool/mean_score": float(np.mean(met)), "pool/lowest_score": min(met)} if met else {}
        )
        return {"pool/size": len(self.members), **scores}

    def arrays(self) -> dict[str, np.ndarray]:
        members = self.members.items()
        weights = {f"{k}/{i}": x for k, member in members for i, x in enumerate(member.weights)}
        return weights | {_SCORES: np.array([(k, x.points, x.games) for k, x in members])}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Takes a result of `arrays`, in its order, or nothing."""
        for number, points, games in arrays.get(_SCORES, ()):
            steps = int(number)
            self.add(steps, [x for name, x in arrays.items() if name.startswith(f"{steps}/")])
            self.members[steps].points, self.members[steps].games = float(points), float(games)


class PoolPublisher:
    """Puts a pool where other processes can read it. Its weights travel only when they change."""

    def __init__(self, pool: SnapshotPool, client: reverb.Client) -> None:
        self._pool, self._client = pool, client
        self._members: list[int] = []

    def publish(self) -> None:
        members = self._pool.members
        if [*members] != self._members:
            self._members = [*members]
            weights = (x for member in members.values() for x in member.weights)
            latest.put(self._client, POOL, [np.array(self._members), *weights])
        latest.put(
            self._client, POOL_PROBABILITIES, [np.array(self._members), self._pool.probabilities]
        )


class PublishedPool:
    def __init__(self, client: reverb.Client) -> None:
        self._client = client
        self._weights: dict[int, Sequence[np.ndarray]] = {}

    def draw(self, rng: np.random.Generator) -> tuple[int, Sequence[np.ndarray]]:
        members, probabilities = latest.get(self._client, POOL_PROBABILITIES)
        steps = int(rng.choice(members, p=probabilities))
        if steps not in self._weights:
            members, *weights = latest.get(self._client, POOL)
            each = len(weights) // len(members)
            self._weights = {k: weights[i * each :][:each] for i, k in enumerate(members.tolist())}
        steps = steps if steps in self._weights else max(self._weights)  # It may just have left.
        return steps, self._weights[steps]
