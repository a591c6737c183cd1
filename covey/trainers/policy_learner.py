"""Improves one group's policy on one batch of rollouts, by VPG's, PPO's or TRPO's rule."""

import tensorflow as tf
import tree

from covey.networks.actors import Actor, Seen, Thoughts
from covey.networks.custom import has_modes
from covey.networks.modes import Averages, training
from covey.specs import ActionSpec
from covey.trainers import minibatches
from covey.trainers.averages import Average, before_and_after, per_agent, single
from covey.trainers.base import Metrics
from covey.trainers.classifiers import ClassifierLearner
from covey.trainers.objective import Lesson, Objective
from covey.trainers.on_policy_options import OnPolicyOptions
from covey.trainers.optimiser import PerAgentOptimiser
from covey.trainers.shares import Shares
from covey.trainers.trust_region import TrustRegion
from covey.trainers.variables import Named


class PolicyLearner:
    """Its metrics are not yet named for the group.

    Attributes:
        objective: the group's loss.
    """

    def __init__(
        self, actor: Actor, action: ActionSpec, labels: list[str], options: OnPolicyOptions
    ) -> None:
        self._actor, self._options = actor, options
        self.objective = Objective(actor, action, options)
        self._classifiers = ClassifierLearner(actor, labels, options)
        self._has_modes = has_modes(actor)
        self._optimiser = None
        if options.policy_update != "trpo":
            rate, norm = options.policy_learning_rate, options.max_gradient_norm
            self._optimiser = PerAgentOptimiser(actor.acting_modules, actor.copies, rate, norm)

    def learn(
        self,
        lesson: Lesson,
        old: Thoughts,
        replayed: Seen | None,
        seed: tf.Tensor,
        rate_factor: tf.Tensor,
    ) -> Metrics:
        """Makes an iteration's steps, and measures the whole batch before and after them.

        Args:
            lesson: `[batch, time, agent, ...]`.
            old: what the policy made of it before anything was changed.
            replayed: `[steps, batch, ...]` older rollouts with their labels, if there is a replay.
            seed: int64 `[2]`.
            rate_factor: a scalar that multiplies the learning rates.
        """
        seen, objective = lesson.seen, self.objective
        metrics: Metrics = {}
        if self._options.policy_update == "vpg":  # The other two have ρ in their losses.
            now = objective.policy(seen, old).log_probability(lesson.action)
            lesson = lesson._replace(advantage=lesson.advantage * lesson.ratio(now))
        # The classifiers move the policy, which inside TRPO's step could break its bound.
        classifiers_first = bool(self._actor.classifiers) and self._optimiser is not None
        before = old
        if classifiers_first:
            metrics |= self._classifiers.learn(replayed, rate_factor)
            before = self._actor(seen)
        loss_before = objective.losses(lesson, before, self._for_head(replayed, 0))
        if self._optimiser:
            metrics |= self._descend(lesson, replayed, seed, rate_factor)
        else:
            metrics |= self._step_in_region(lesson, old, self._for_head(replayed, 0))
        after = last = self._actor(seen)
        loss_after = objective.losses(lesson, after, self._for_head(replayed, 0))
        if self._actor.classifiers and not classifiers_first:
            metrics |= self._classifiers.learn(replayed, rate_factor)
            last = self._actor(seen)
        if self._has_modes:
            # Last, like the normaliser: inside TRPO's step it could break the bound.
            with training(self._actor, averages="renew"):
                self._actor(seen)

        losses = (per_agent(x, seen.present) for x in (loss_before, loss_after))
        metrics |= before_and_after("policy_loss", losses)
        metrics["kl_before"] = per_agent(objective.kl(seen, old, before), seen.present)
        metrics["kl"] = per_agent(objective.kl(seen, old, after), seen.present)
        metrics["entropy"] = per_agent(objective.policy(seen, after).entropy(), seen.present)
        return metrics | (
            self._label_metrics(seen, old, last) if self._actor.label_spec.size else {}
        )

    def state(self, group: str) -> Named:
        own = self._optimiser.state(f"policy_optimiser/{group}") if self._optimiser else {}
        return own | self._classifiers.state(group)

    def _for_head(self, replayed: Seen | None, index: tf.Tensor | int) -> Seen | None:
        """Returns the `[batch, ...]` that a head learns from in minibatch `index`, if replayed."""
        if replayed is None or self._options.auxiliary != "head":
            return None
        return tree.map_structure(lambda x: x[index % x.shape[0]], replayed)

    def _descend(
        self, lesson: Lesson, replayed: Seen | None, seed: tf.Tensor, rate_factor: tf.Tensor
    ) -> Metrics:
        assert self._optimiser
        options, objective = self._options, self.objective

        def loss(part: Lesson, index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            losses = self._training_losses(part, self._for_head(replayed, index))
            present = part.seen.present
            return tf.reduce_sum(objective.mean(losses, present)), tf.reduce_any(present)

        rows = lesson if options.recurrent else minibatches.steps_as_rows(lesson)
        schedule = minibatches.Schedule(options.policy_epochs, options.policy_minibatches)
        norms = minibatches.descend(self._optimiser, loss, rows, schedule, seed, rate_factor)
        return {"policy_gradient_norm": norms}

    def _step_in_region(self, lesson: Lesson, old: Thoughts, replayed: Seen | None) -> Metrics:
        objective, seen = self.objective, lesson.seen

        def measure() -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            new = self._actor(seen)
            loss = objective.mean(objective.losses(lesson, new, replayed), seen.present)
            return loss, *objective.divergences(seen, old, new)

        def training_loss() -> tf.Tensor:
            losses = self._training_losses(lesson, replayed, averages="keep")
            return objective.mean(losses, seen.present)

        shares = Shares(self._actor.acting_modules, self._actor.copies)
        region = TrustRegion(shares, self._options)
        norm, taken = region.step(measure, training_loss if self._has_modes else None)
        due = tf.reduce_any(seen.present)
        logged = {"policy_gradient_norm": norm, "step_fraction": taken}
        return {name: single(tf.reduce_mean(values), due) for name, values in logged.items()}

    def _training_losses(
        self, lesson: Lesson, replayed: Seen | None, averages: Averages = "move"
    ) -> tf.Tensor:
        """Returns `[batch, time, agent]`, with the gradient of the pass that trains the policy.

        Its values are those of the policy that acts, so that ρ starts at 1 in spite of dropout.
        """
        acting = self._actor(lesson.seen).outputs if self._has_modes else None
        with training(self._actor, averages=averages):
            thoughts = self._actor(lesson.seen)
            if acting is not None:
                gap = tf.stop_gradient(acting - thoughts.outputs)
                thoughts = thoughts._replace(outputs=thoughts.outputs + gap)
            return self.objective.losses(lesson, thoughts, replayed)

    def _label_metrics(self, seen: Seen, before: Thoughts, after: Thoughts) -> Metrics:
        def per_label(values: tf.Tensor, count: tf.Tensor) -> Average:
            return Average(tf.reduce_sum(values, [0, 1]), tf.reduce_sum(count, [0, 1]))

        found = [self.objective.predictions(seen, thoughts) for thoughts in (before, after)]
        losses = (per_label(x.cross_entropy, x.count) for x in found)
        accuracies = (per_label(x.correct, x.count) for x in found)
        metrics = before_and_after("label_loss", losses)
        return metrics | before_and_after("label_accuracy", accuracies, rises=True)
