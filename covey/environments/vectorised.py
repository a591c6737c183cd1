"""The base of tasks that step all their copies at once in NumPy."""

import abc

import numpy as np

from covey.environments import arguments
from covey.environments.base import Environment
from covey.errors import UsageError
from covey.specs import ArraySpec, GroupSpec, TeamSpec
from covey.types import ByGroup, Step, View

MAX_COPIES = 65_536
MAX_TIME_LIMIT = 1_000_000_000


class VectorisedTask(Environment):
    """Keeps the episodes of a task whose agents are all present from start to end.

    A subclass is built as `Task(num_copies, seed, with_state, **arguments)`. It draws all its
    random numbers from `rng`.

    Attributes:
        rng: the task's random numbers.
        elapsed: int `[batch]`, the steps that each copy's episode has taken.
    """

    vectorised = True
    time_limit: int

    def __init__(
        self,
        num_copies: int,
        seed: int,
        groups: dict[str, GroupSpec],
        state: ArraySpec | None,
        max_cycles: int,
    ) -> None:
        if not 1 <= num_copies <= MAX_COPIES:
            raise UsageError(f"a task takes 1 to {MAX_COPIES:,} copies, not {num_copies:,}")
        self.spec = TeamSpec(dict(sorted(groups.items())), state)
        self.num_copies = num_copies
        self.time_limit = arguments.whole_number("max_cycles", max_cycles, 1, MAX_TIME_LIMIT)
        self.rng = np.random.default_rng(seed)
        self.elapsed = np.zeros(num_copies, np.int64)

    @abc.abstractmethod
    def restart(self, copies: np.ndarray) -> None:
        """Draws a new episode for each of `copies`, int `[count]`."""

    @abc.abstractmethod
    def advance(self, actions: ByGroup) -> ByGroup:
        """Applies `[batch, agent, ...]` actions, and returns rewards of `[batch, agent]`."""

    @abc.abstractmethod
    def observe(self) -> ByGroup:
        """Returns new arrays of `[batch, agent, *shape]`, in the spec's dtype."""

    def state(self, observation: ByGroup) -> np.ndarray:
        """Returns a new float32 `[batch, *shape]`, given what `observe` has just returned."""
        raise NotImplementedError(f"{type(self).__name__} has a state spec, but no state()")

    def terminated(self) -> np.ndarray:
        """Returns bool `[batch]`, true where the last step truly ended the episode."""
        return np.zeros(self.num_copies, bool)

    def reset(self) -> View:
        self._begin(np.arange(self.num_copies))
        return self._view()

    def step(self, actions: ByGroup) -> Step:
        reward = {name: r.astype(np.float32) for name, r in self.advance(actions).items()}
        self.elapsed += 1
        terminated = self.terminated()
        over = terminated | (self.elapsed >= self.time_limit)
        view = reached = self._view()
        if over.any():
            for name in self.spec.groups:
                reached.observation[name][terminated] = 0
                reached.present[name][terminated] = False
            self._begin(np.flatnonzero(over))
            view = self._view()
        discount = self.for_each_agent((~terminated).astype(np.float32))
        return Step(reward, discount, self.for_each_agent(over), over, reached, view, extras={})

    def _begin(self, copies: np.ndarray) -> None:
        self.elapsed[copies] = 0
        self.restart(copies)

    def _view(self) -> View:
        observation = self.observe()
        return View(
            observation=observation,
            legal={},
            present=self.spec.per_agent(self.num_copies, fill=True),
            first=self.for_each_agent(self.elapsed == 0),
            state=self.state(observation) if self.spec.state else (),
        )

    def for_each_agent(self, values: np.ndarray) -> ByGroup:
        """Returns `[batch, agent]` arrays from `[batch]`."""
        return {name: values[:, None].repeat(g.size, 1) for name, g in self.spec.groups.items()}
