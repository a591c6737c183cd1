"""The node that scores weights without exploration noise."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from covey.evaluation.play import LONGEST_EPISODE, copies_for, play
from covey.executors.episodes import Episodes
from covey.executors.runner import PolicyRunner
from covey.launchers.plan import Plan, Role
from covey.settings import chosen


class EvaluatorNode:
    """Plays the same episodes every time, so that luck does not pick the best snapshot."""

    def __init__(self, plan: Plan, alone: bool = False) -> None:
        """One that is `alone` may spread a slow environment over the machine's cores."""
        self._plan = plan
        self._episodes = chosen(plan.settings.evaluation_episodes)
        self._steps_alone = self._episodes * (plan.profile.time_limit or 0) * alone
        self._copies = copies_for(self._episodes, plan.profile.vectorised)
        with tf.device("CPU:0"):
            self._policy = plan.builder.make_policy(plan.spec)
        self._runner = PolicyRunner(self._policy, self._copies)
        # A task that never ends must not take more steps to evaluate than to train on.
        affordable = chosen(plan.settings.evaluation_period) // self._episodes
        self._max_length = LONGEST_EPISODE if plan.profile.time_limit else max(affordable, 2000)

    def evaluate(
        self, weights: Sequence[np.ndarray], should_stop: Callable[[], bool]
    ) -> Episodes | None:
        """Takes the values of the policy's variables. Returns None if it was told to stop."""
        self._policy.load(weights)
        seed = self._plan.seed(Role.EVALUATOR)
        made = self._plan.make_environment(self._copies, seed, self._steps_alone)
        with contextlib.closing(made) as environment:
            return play(
                environment,
                lambda view: self._runner(view).greedy,
                self._episodes,
                self._max_length,
                should_stop,
            )
