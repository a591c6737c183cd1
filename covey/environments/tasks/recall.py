"""A task that only a policy with memory can solve."""

import numpy as np

from covey.environments import arguments
from covey.environments.conversion import to_environment
from covey.environments.vectorised import VectorisedTask
from covey.specs import ArraySpec, BoxAction, DiscreteAction, GroupSpec
from covey.types import ByGroup

MAX_AGENTS = 200
_LENGTH = 10


class Recall(VectorisedTask):
    """Each agent sees its own goal, -1 or 1, at the first of ten steps, and is to repeat it.

    Each of the other nine steps pays -(action - goal)². Without memory the best action is 0, for
    a return of -9. An agent observes the goal or 0, and the share of the episode that has passed.

    Attributes:
        goal: float32 `[batch, agent]`.
    """

    cooperative = True  # The rewards differ, but no agent gains by another's loss.

    def __init__(
        self,
        num_copies: int,
        seed: int,
        with_state: bool = False,
        *,
        N: int = 2,  # noqa: N803 - as in the other tasks.
        continuous_actions: bool = True,
    ) -> None:
        count = arguments.whole_number("N", N, 1, MAX_AGENTS)
        self._action = (
            BoxAction((1,), (-1.0,), (1.0,))
            if continuous_actions
            else DiscreteAction((), (3,), (-1,))
        )
        agents = tuple(f"agent_{i}" for i in range(count))
        group = GroupSpec(agents, ArraySpec((2,)), self._action)
        state = ArraySpec((count + 1,)) if with_state else None
        super().__init__(num_copies, seed, {"agent": group}, state, _LENGTH)
        self.goal = np.zeros((num_copies, count), np.float32)

    def restart(self, copies: np.ndarray) -> None:
        self.goal[copies] = self.rng.choice([-1, 1], (len(copies), self.goal.shape[1]))

    def advance(self, actions: ByGroup) -> ByGroup:
        answer = to_environment(self._action, actions["agent"]).reshape(self.goal.shape)
        return {"agent": np.where(self.elapsed[:, None] > 0, -((answer - self.goal) ** 2), 0)}

    def terminated(self) -> np.ndarray:
        return self.elapsed >= _LENGTH

    def observe(self) -> ByGroup:
        elapsed = np.broadcast_to(self.elapsed[:, None], self.goal.shape)
        shown = np.where(elapsed == 0, self.goal, 0)
        return {"agent": np.stack([shown, elapsed / _LENGTH], axis=-1, dtype=np.float32)}

    def state(self, observation: ByGroup) -> np.ndarray:
        return np.concatenate([self.goal, self.elapsed[:, None] / _LENGTH], 1, dtype=np.float32)
