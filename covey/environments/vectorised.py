"""The base of tasks that step all their copies at once in NumPy."""

import abc

import numpy as np

from covey.environments import arguments, drawing
from covey.environments.base import Environment
from covey.environments.signals import LABELS
from covey.errors import UsageError
from covey.specs import ArraySpec, GroupSpec, TeamSpec
from covey.types import ByGroup, Nest, Step, View

MAX_COPIES = 65_536
MAX_TIME_LIMIT = 1_000_000_000


class VectorisedTask(Environment):
    """Keeps the episodes of a task whose agents neither join nor leave in mid-episode.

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
        self._last_step: tuple[ByGroup | None, ByGroup | None] = None, None  # For `render`.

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

    def taking_part(self) -> ByGroup | None:
        """Returns bool `[batch, agent]`, who plays each copy's episode, or None if all always do.

        Only `restart` may change it. An absent agent's action reaches `advance` as zeros, and its
        observation and reward are zeroed afterwards.
        """
        return None

    def extras(self) -> dict[str, Nest]:
        """Returns new arrays about the last `advance`, and is called before any restart.

        Each of these keys is optional:
            costs: float32 `[batch]` by name, what the step cost the team.
            cells: int64 `[batch, agent]` by group, the cell that each agent has just reached.
            tallies: float32 `[batch]` by name, numbers to sum over an episode.
        """
        return {}

    def labels(self) -> dict[str, ByGroup]:
        """Returns new int `[batch, agent]` classes by name, for what `observe` shows now."""
        return {}

    def render(self) -> np.ndarray:
        """Draws the first copy. This table serves the tasks that have no world to show."""
        return drawing.table(self.spec, self.observe(), *self._last_step)

    def reset(self) -> View:
        self._begin(np.arange(self.num_copies))
        return self._view()

    def step(self, actions: ByGroup) -> Step:
        acting = self.taking_part()
        if acting is not None:
            actions = {name: actions[name].copy() for name in acting}
            _zero_absent(acting, actions)
        reward = {name: r.astype(np.float32) for name, r in self.advance(actions).items()}
        self.elapsed += 1
        self._last_step = actions, reward
        extras = self.extras()
        terminated = self.terminated()
        over = terminated | (self.elapsed >= self.time_limit)
        discount = self.for_each_agent((~terminated).astype(np.float32))
        last = self.for_each_agent(over)
        if acting is not None:
            _zero_absent(acting, reward, discount, last)
        view = reached = self._view()
        if over.any():
            for name in self.spec.groups:
                reached.observation[name][terminated] = 0
                reached.present[name][terminated] = False
            self._begin(np.flatnonzero(over))
            view = self._view()
        if labels := self.labels():
            extras[LABELS] = labels
        return Step(reward, discount, last, over, reached, view, extras)

    def _begin(self, copies: np.ndarray) -> None:
        self.elapsed[copies] = 0
        self.restart(copies)

    def _view(self) -> View:
        observation = self.observe()
        first = self.for_each_agent(self.elapsed == 0)
        present = self.spec.per_agent(self.num_copies, fill=True)
        playing = self.taking_part()
        if playing is not None:
            _zero_absent(playing, observation, first, present)
        return View(
            observation=observation,
            legal={},
            present=present,
            first=first,
            state=self.state(observation) if self.spec.state else (),
        )

    def for_each_agent(self, values: np.ndarray) -> ByGroup:
        """Returns `[batch, agent]` arrays from `[batch]`."""
        return {name: values[:, None].repeat(g.size, 1) for name, g in self.spec.groups.items()}


def _zero_absent(present: ByGroup, *fields: ByGroup) -> None:
    """Zeroes `fields`, of `[batch, agent, ...]`, where `present`, bool `[batch, agent]`, is not."""
    for name, mask in present.items():
        absent = ~mask
        for field in fields:
            field[name][absent] = 0
