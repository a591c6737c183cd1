"""The node that scores weights without exploration noise."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from covey.environments.adapters.workers import reusing_workers
from covey.evaluation import video
from covey.evaluation.play import copies_for, play
from covey.evaluation.seats import MakeActor, Table
from covey.executors.episodes import Episodes
from covey.executors.runner import PolicyActor
from covey.experiments.plan import Plan, Role
from covey.experiments.ranking import LEAD_OVER_BEST
from covey.networks.policy import Policy
from covey.specs import TeamSpec

_FRESH_SEED = 0  # That of `covey evaluate`. A run's other seeds are hashes of its own.
_ENDLESS_EPISODES = 2


class EvaluatorNode:
    """Its methods take the values of the policy's variables, and return None if told to stop."""

    def __init__(self, plan: Plan, alone: bool = False) -> None:
        """One that is `alone` may spread a slow environment over the machine's cores."""
        self._plan, self._alone = plan, alone
        with tf.device("CPU:0"):
            self._policy = plan.builder.make_policy(plan.spec)
            self._best = (
                plan.builder.make_policy(plan.spec) if plan.settings.sides else self._policy
            )
        self._player, self._best_player = map(self._as_player, (self._policy, self._best))

    def evaluate(
        self, weights: Sequence[np.ndarray], should_stop: Callable[[], bool]
    ) -> Episodes | None:
        """Plays the same episodes every time, so that a run's evaluations can be compared.

        Among rivals, the `weights` may go on with those of the best snapshot, which it plays too.
        """
        plan, count = self._plan, len(self._policy.variables)
        table = self._table(
            plan.settings.evaluation_episodes, plan.seed(Role.EVALUATOR), should_stop
        )
        played = self._play(weights[:count], table)
        if played is None or not weights[count:]:
            return played
        self._best.load(weights[count:])
        repeats = plan.profile.perfect_information and not plan.settings.sample
        table = dataclasses.replace(table, opening=len(table.sides) * repeats)
        with reusing_workers():
            if (games := table.games(self._player, self._best_player)) is None:
                return None
        rounds = len(played["length"])
        leads = [np.resize(x.own - x.others.mean(axis=1), rounds) for x in games]
        return played | {LEAD_OVER_BEST: np.mean(leads, axis=0).tolist()}

    def score_afresh(
        self, weights: Sequence[np.ndarray], should_stop: Callable[[], bool], endless: bool
    ) -> Episodes | None:
        """Plays episodes that chose nothing, and that are the same for every run of the task.

        Where they are known to be `endless`, each is so long that a few will do.
        """
        episodes = self._plan.settings.final_episodes
        episodes = min(episodes, _ENDLESS_EPISODES) if endless else episodes
        return self._play(weights, self._table(episodes, _FRESH_SEED, should_stop))

    def film(self, weights: Sequence[np.ndarray], path: Path) -> None:
        """Rivals play themselves."""
        plan = self._plan.with_env_args(self._plan.experiment.source.rendering().arguments)
        self._policy.load(weights)
        with contextlib.closing(plan.make_environment(1, _FRESH_SEED)) as made:
            video.film(made, self._player(made.spec, 1, _FRESH_SEED), path)

    def _table(self, episodes: int, seed: int, should_stop: Callable[[], bool]) -> Table:
        plan, facts = self._plan, self._plan.profile
        copies = copies_for(episodes, facts.spec, facts.vectorised, facts.most_copies)
        steps_alone = episodes * (facts.time_limit or 0) * self._alone
        make = functools.partial(plan.make_environment, copies, seed, steps_alone)
        return Table(make, plan.settings.sides, episodes, seed, should_stop)

    def _play(self, weights: Sequence[np.ndarray], table: Table) -> Episodes | None:
        self._policy.load(weights)
        if table.sides:
            opponents = {name: x.team_actor for name, x in self._plan.opponents.items()}
            with reusing_workers():
                return table.rounds(self._player, opponents)
        with contextlib.closing(table.make_environment()) as made:
            act = self._player(made.spec, made.num_copies, table.seed)
            return play(made, act, table.episodes, should_stop=table.should_stop)

    def _as_player(self, policy: Policy) -> MakeActor:
        rng = np.random.default_rng(0) if self._plan.settings.sample else None
        compiled = functools.cache(lambda copies: PolicyActor(policy, copies, rng))

        def make(spec: TeamSpec, num_copies: int, seed: int) -> PolicyActor:
            actor = compiled(num_copies)
            actor.rng = rng and np.random.default_rng(seed)
            return actor

        return make
