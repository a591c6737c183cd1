"""The node that scores weights without exploration noise."""

import contextlib
import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from covey.evaluation.play import copies_for, play
from covey.executors.episodes import Episodes
from covey.executors.runner import PolicyRunner
from covey.experiments.plan import Plan, Role

_FRESH_SEED = 0  # That of `covey evaluate`. A run's other seeds are hashes of its own.
_ENDLESS_EPISODES = 2


class EvaluatorNode:
    """Its methods take the values of the policy's variables, and return None if told to stop."""

    def __init__(self, plan: Plan, alone: bool = False) -> None:
        """One that is `alone` may spread a slow environment over the machine's cores."""
        self._plan, self._alone = plan, alone
        with tf.device("CPU:0"):
            self._policy = plan.builder.make_policy(plan.spec)
        self._runner_for = functools.cache(functools.partial(PolicyRunner, self._policy))

    def evaluate(
        self, weights: Sequence[np.ndarray], should_stop: Callable[[], bool]
    ) -> Episodes | None:
        """Plays the same episodes every time, so that a run's evaluations can be compared."""
        episodes = self._plan.settings.evaluation_episodes
        return self._play(weights, episodes, self._plan.seed(Role.EVALUATOR), should_stop)

    def score_afresh(
        self, weights: Sequence[np.ndarray], should_stop: Callable[[], bool], endless: bool
    ) -> Episodes | None:
        """Plays episodes that chose nothing, and that are the same for every run of the task.

        Where they are known to be `endless`, each is so long that a few will do.
        """
        episodes = self._plan.settings.final_episodes
        episodes = min(episodes, _ENDLESS_EPISODES) if endless else episodes
        return self._play(weights, episodes, _FRESH_SEED, should_stop)

    def _play(
        self,
        weights: Sequence[np.ndarray],
        episodes: int,
        seed: int,
        should_stop: Callable[[], bool],
    ) -> Episodes | None:
        facts = self._plan.profile
        copies = copies_for(episodes, facts.spec, facts.vectorised, facts.most_copies)
        runner = self._runner_for(copies)
        self._policy.load(weights)
        steps_alone = episodes * (facts.time_limit or 0) * self._alone
        with contextlib.closing(self._plan.make_environment(copies, seed, steps_alone)) as made:
            return play(made, lambda view: runner(view).greedy, episodes, should_stop=should_stop)
