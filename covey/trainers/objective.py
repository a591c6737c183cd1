"""One group's policy loss in the on-policy family. Tensors are `[batch, time, agent, ...]`."""

from typing import NamedTuple

import tensorflow as tf

from covey.losses import surrogates
from covey.networks.actors import Actor, Seen, Thoughts
from covey.networks.categorical import Categorical
from covey.networks.gaussian import Gaussian, distribution
from covey.networks.predictions import Predictions
from covey.specs import ActionSpec
from covey.trainers.on_policy_options import OnPolicyOptions


class Lesson(NamedTuple):
    """What a policy learns from.

    Attributes:
        action: one-hot, or from before the tanh.
        behaviour: the action's log probability when it was taken.
    """

    seen: Seen
    action: tf.Tensor
    behaviour: tf.Tensor
    advantage: tf.Tensor

    def ratio(self, log_probability: tf.Tensor) -> tf.Tensor:
        """Returns ρ, `[batch, time, agent]`. It is 1 in an empty slot, where it could overflow."""
        return tf.exp(tf.where(self.seen.present, log_probability - self.behaviour, 0.0))


class Objective:
    """Reduces to `[owner]`: one number where the agents share weights, and else one for each."""

    def __init__(self, actor: Actor, action: ActionSpec, options: OnPolicyOptions) -> None:
        self.actor, self._action, self._options = actor, action, options

    def policy(self, seen: Seen, thoughts: Thoughts) -> Categorical | Gaussian:
        return distribution(self._action, thoughts.outputs, seen.legal)

    def entropy(self, seen: Seen, thoughts: Thoughts) -> tf.Tensor:
        """Returns `[batch, time, agent]`, as the entropy modes use it."""
        entropy = self.policy(seen, thoughts).entropy()
        entropy.shape.assert_is_compatible_with(seen.present.shape)
        if self._options.entropy_softplus:
            entropy = tf.nn.softplus(entropy)
        return tf.stop_gradient(entropy) if self._options.entropy_stop_gradient else entropy

    def losses(self, lesson: Lesson, thoughts: Thoughts, replayed: Seen | None) -> tf.Tensor:
        """Returns `[batch, time, agent]`. A head learns the labels of `replayed`, if given."""
        options, seen, advantage = self._options, lesson.seen, lesson.advantage
        losses = tf.zeros_like(advantage)
        if options.auxiliary == "head":
            labelled = (seen, thoughts) if replayed is None else (replayed, self.actor(replayed))
            found = self.predictions(*labelled)
            penalty = options.label_weight * self._ratio(found.cross_entropy, found.count)
            if options.label_loss == "advantage":
                advantage -= penalty
            else:
                losses += penalty
        if options.entropy_mode == "regularized":
            losses -= options.entropy_weight * self.entropy(seen, thoughts)
        log_probability = self.policy(seen, thoughts).log_probability(lesson.action)
        if options.policy_update == "vpg":
            return losses - surrogates.policy_gradient(log_probability, advantage)
        ratio = lesson.ratio(log_probability)
        if options.policy_update == "ppo":
            return losses - surrogates.clipped(ratio, advantage, options.clip_range)
        return losses - ratio * advantage

    def predictions(self, seen: Seen, thoughts: Thoughts) -> Predictions:
        return Predictions(self.actor.label_spec, thoughts.label_logits, seen.labels)

    def divergences(self, seen: Seen, old: Thoughts, new: Thoughts) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns what shapes a trust region, and the largest mean KL of any agent's policy."""
        kl = self.kl(seen, old, new)
        shaping = self.mean(kl, seen.present)
        if self._options.auxiliary == "head":
            # Or else the head's weights would move for free, and take the whole step.
            before, after = (
                Categorical(self.actor.label_spec, x.label_logits, None) for x in (old, new)
            )
            weight = self._options.label_weight / len(self.actor.label_spec.choices)
            shaping += weight * self.mean(before.kl(after), seen.present)
        counted = tf.cast(seen.present, tf.float32)
        means = tf.math.divide_no_nan(*(tf.reduce_sum(x, [0, 1]) for x in (kl * counted, counted)))
        return shaping, tf.reduce_max(tf.reshape(means, [self.actor.copies, -1]), axis=1)

    def kl(self, seen: Seen, old: Thoughts, new: Thoughts) -> tf.Tensor:
        """Returns KL(π_old‖π), `[batch, time, agent]`."""
        return self.policy(seen, old).kl(self.policy(seen, new))  # type: ignore[arg-type]

    def mean(self, values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """Takes `[batch, time, agent]` values, and a bool mask of that shape."""
        return self._ratio(tf.where(mask, values, 0.0), tf.cast(mask, tf.float32))

    def _ratio(self, totals: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
        total, count = (
            tf.reduce_sum(tf.reshape(x, [-1, self.actor.copies]), 0) for x in (totals, counts)
        )
        return total / tf.maximum(count, 1.0)
