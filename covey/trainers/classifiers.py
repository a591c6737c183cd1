"""Trains one group's separate classifiers from their replay."""

from collections.abc import Sequence

import tensorflow as tf

from covey.networks.actors import Actor, Seen
from covey.networks.predictions import Predictions
from covey.specs import DiscreteAction
from covey.trainers.averages import single
from covey.trainers.base import Metrics, for_each_batch
from covey.trainers.on_policy_options import OnPolicyOptions
from covey.trainers.optimiser import Optimiser
from covey.trainers.variables import Named


class ClassifierLearner:
    """Each classifier has an Adam of its own, which rests when a batch lacks its label."""

    def __init__(self, actor: Actor, labels: Sequence[str], options: OnPolicyOptions) -> None:
        self._actor, self._labels = actor, labels
        rate, norm = options.classifier_learning_rate, options.max_gradient_norm
        self._optimisers = [Optimiser(x.trainable_variables, rate, norm) for x in actor.classifiers]

    def learn(self, replayed: Seen | None, rate_factor: tf.Tensor) -> Metrics:
        """Steps once for each batch of `[steps, batch, ...]`. `rate_factor` is a scalar."""
        if replayed is None:
            return {}
        return for_each_batch(tf.function(self._step, autograph=False), replayed, rate_factor)

    def state(self, group: str) -> Named:
        state: Named = {}
        for index, optimiser in enumerate(self._optimisers):
            state |= optimiser.state(f"classifier_optimiser/{group}/{index}")
        return state

    def _step(self, seen: Seen, rate_factor: tf.Tensor) -> Metrics:
        classes, metrics = self._actor.label_spec.choices, {}
        for index, labels in enumerate(tf.split(seen.labels, classes, axis=-1)):
            spec, optimiser = DiscreteAction((), (classes[index],), (0,)), self._optimisers[index]
            with tf.GradientTape() as tape:
                found = Predictions(spec, self._actor.classify(seen, index), labels)
                count = tf.reduce_sum(found.count)
                loss = tf.reduce_sum(found.cross_entropy) / tf.maximum(count, 1.0)
            optimiser.apply(optimiser.gradients(tape, loss), rate_factor, count > 0)
            metrics[f"classifier_loss_{self._labels[index]}"] = single(loss, count > 0)
        return metrics
