"""The trainer of VPG, PPO, TRPO, MAPPO and COMA."""

from collections.abc import Iterator, Sequence

import tensorflow as tf
import tree

from covey.executors.rollouts import BEHAVIOUR, UNSQUASHED
from covey.losses import advantages
from covey.losses.masks import zero_where_not
from covey.networks.actors import Seen, Thoughts
from covey.networks.baselines import Situation
from covey.networks.on_policy import ActorsAndBaselines
from covey.networks.predictions import mean_entropy
from covey.trainers import rollouts
from covey.trainers.averages import per_agent
from covey.trainers.base import Metrics
from covey.trainers.critic_learner import CriticLearner
from covey.trainers.lag import QueueTrainer
from covey.trainers.objective import Lesson
from covey.trainers.on_policy_options import OnPolicyOptions
from covey.trainers.policy_learner import PolicyLearner
from covey.trainers.variables import Named, by_name
from covey.types import ByGroup, Rollout

# The streams of noise that each group has.
_STREAMS = "next actions", "baseline", "next baseline", "policy order", "critic order"


class OnPolicyTrainer(QueueTrainer):
    """One update is a whole iteration: advantages, then each group's policy and its critic."""

    def __init__(
        self,
        networks: ActorsAndBaselines,
        options: OnPolicyOptions,
        dataset: Iterator[Rollout],
        seed: int,
        labels: Sequence[str] = (),
    ) -> None:
        """`labels` names those that the policy predicts, in its order."""
        super().__init__(networks.policy, dataset, seed)
        self._networks, self._options, self._max_lag = networks, options, options.max_lag
        self._groups = networks.policy.spec.groups
        self._policies, self._critics = {}, {}
        for name, group in self._groups.items():
            actor, critic = networks.policy.actors[name], networks.critics[name]
            self._policies[name] = PolicyLearner(actor, group.action, list(labels), options)
            self._critics[name] = CriticLearner(name, critic, group.action, options)

    def _update(self, batch: Rollout, progress: tf.Tensor) -> Metrics:
        policy, replayed = self._networks.policy, self._replayed(batch)
        batch = rollouts.cleaned(batch)
        seen, taken = rollouts.seen_by(policy, batch), rollouts.action_vectors(policy, batch)
        old = {name: actor(seen[name]) for name, actor in policy.actors.items()}
        situation = self._networks.situation(batch.view, old, taken)
        returns, advantage = self._estimates(batch, seen, old, situation)

        factor = 1 - self._options.learning_rate_decay * progress
        metrics: Metrics = {}
        for name in self._groups:
            action = batch.extras[UNSQUASHED].get(name, taken[name])
            lesson = Lesson(seen[name], action, batch.extras[BEHAVIOUR][name], advantage[name])
            seeds = self._seed_of(name, "policy order"), self._seed_of(name, "critic order")
            found = self._policies[name].learn(
                lesson, old[name], replayed.get(name), seeds[0], factor
            )
            found |= self._critics[name].learn(situation, returns[name], seeds[1], factor)
            found["mean_target"] = per_agent(returns[name], seen[name].present)
            metrics |= {f"{metric}/{name}": values for metric, values in found.items()}
        # Last, since π_old must scale its observations as it did when it acted.
        self._networks.update_statistics(batch.view)
        self._updates.assign_add(1)
        return metrics

    def _estimates(
        self, batch: Rollout, seen: dict[str, Seen], old: dict[str, Thoughts], now: Situation
    ) -> tuple[ByGroup, ByGroup]:
        """Returns the returns and the advantages, `[batch, time, agent]`."""
        options, legal = self._options, batch.reached.legal
        ahead = rollouts.thoughts_ahead(self._networks.policy, batch, seen, old)
        next_actions = {
            x: rollouts.draw_actions(
                g.action, ahead[x].outputs, legal.get(x, ()), self._seed_of(x, "next actions")
            )
            for x, g in self._groups.items()
        }
        later = self._networks.situation(batch.reached, ahead, next_actions)
        returns, found = {}, {}
        for name, critic in self._critics.items():
            own, present = seen[name], seen[name].present
            seeds = self._seed_of(name, "baseline"), self._seed_of(name, "next baseline")
            baseline = critic.baseline(now, old[name].outputs, own.legal, seeds[0])
            steps = (
                batch.reward[name] + self._bonus(name, batch, own, old[name], ahead[name]),
                options.discount * batch.discount[name],
                critic.baseline(later, ahead[name].outputs, legal.get(name, ()), seeds[1]),
                rollouts.one_later(present) & ~batch.last[name],
            )
            returns[name] = outcome = advantages.lambda_returns(*steps, mix=1.0)
            if options.advantage == "critic":
                outcome = critic.value(now)
            elif options.gae_lambda < 1:
                outcome = advantages.lambda_returns(*steps, mix=options.gae_lambda)
            found[name] = zero_where_not(present, outcome - baseline)
            if options.centre_advantages:
                found[name] = advantages.centred(found[name], present)
            if options.shift_advantages:
                found[name] = advantages.shifted(found[name], present)
        return returns, found

    def _bonus(
        self, group: str, batch: Rollout, seen: Seen, old: Thoughts, ahead: Thoughts
    ) -> tf.Tensor:
        """Returns what entropies add to the `[batch, time, agent]` reward."""
        options, objective = self._options, self._policies[group].objective
        bonus = tf.zeros_like(batch.reward[group])
        if options.entropy_mode == "max":
            bonus += options.entropy_weight * objective.entropy(seen, old)
        if options.label_entropy_bonus:
            spec = objective.actor.label_spec
            before, after = (mean_entropy(spec, x.label_logits) for x in (old, ahead))
            # An agent that has terminated sees nothing more, and so learns nothing more.
            bonus += options.label_entropy_bonus * (before - after) * batch.discount[group]
        return zero_where_not(seen.present, bonus)

    def _replayed(self, batch: Rollout) -> dict[str, Seen]:
        """Returns `[steps, batch, ...]` for each group, or nothing without a replay."""
        if (older := batch.extras.get(rollouts.REPLAYED)) is None:
            return {}
        leading = older.valid.shape[:2]
        rows = tree.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), older)
        seen = rollouts.seen_by(self._networks.policy, rollouts.cleaned(rows))
        return tree.map_structure(lambda x: tf.reshape(x, [*leading, *x.shape[1:]]), seen)

    def _seed_of(self, group: str, stream: str) -> tf.Tensor:
        index = list(self._groups).index(group)
        return self._noise_seed(index * len(_STREAMS) + _STREAMS.index(stream))

    def _state(self) -> Named:
        state = by_name("online", self._networks.variables)
        for name in self._groups:
            state |= self._policies[name].state(name) | self._critics[name].state()
        return state
