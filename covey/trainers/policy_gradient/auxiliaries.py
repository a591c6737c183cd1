"""The losses of a policy that also predicts labels. Tensors are `[batch, time, agent, ...]`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf
import tree

from covey.networks.actions import one_hot
from covey.networks.auxiliaries import Classifiers
from covey.networks.distributions import Categorical
from covey.networks.group_policy import GroupPolicy, PolicyInputs, PolicyOutputs
from covey.trainers.base import for_each_batch
from covey.trainers.metrics import Average, Metrics, before_and_after, single
from covey.trainers.optimiser import Optimiser, states_of
from covey.trainers.policy_gradient.batch import mean_per_set
from covey.trainers.policy_gradient.config import PPOConfig
from covey.trainers.variables import Named

# Takes a minibatch's inputs, the policy's outputs for them, and its int32 number.
# Returns a `[parameter set]` loss.
LossTerm = Callable[[PolicyInputs, PolicyOutputs, tf.Tensor | int], tf.Tensor | float]


class Predictions(NamedTuple):
    """Sums over an agent's labels that are not missing, each `[...]`."""

    labels: tf.Tensor
    cross_entropy: tf.Tensor
    correct: tf.Tensor


def predictions(classes: Sequence[int], logits: tf.Tensor, labels: tf.Tensor) -> Predictions:
    """`logits` and the one-hot `labels`, zero where missing, are `[..., sum(classes)]`."""
    predicted = Categorical(classes, logits)
    correct = tf.reduce_sum(one_hot(predicted.mode(), classes) * labels, axis=-1)
    return Predictions(tf.reduce_sum(labels, axis=-1), -predicted.log_prob(labels), correct)


def label_entropy(classes: Sequence[int], logits: tf.Tensor) -> tf.Tensor:
    """Returns `[...]`, the mean over the labels, for `[..., sum(classes)]` logits."""
    return Categorical(classes, logits).entropy() / len(classes)


class AuxiliaryLoss:
    """What predicting labels adds to one group's update. This base adds no loss.

    `replayed` are `[steps, batch, ...]` older rollouts with their labels, if there is a replay.

    Attributes:
        optimisers: those of the networks that it trains apart from the policy.
    """

    def __init__(self, policy: GroupPolicy, config: PPOConfig) -> None:
        self._policy, self._config = policy, config
        self._classes = policy.auxiliary.classes if policy.auxiliary else ()
        self.optimisers: dict[str, Optimiser] = {}

    def term(self, replayed: PolicyInputs | None) -> LossTerm:
        """Returns what is added to the policy's loss."""
        return lambda inputs, outputs, index: 0.0

    def kl(self, old: PolicyOutputs, new: PolicyOutputs) -> tf.Tensor | float:
        """Returns what is added to the `[batch, time, agent]` KL that shapes a trust region."""
        return 0.0

    def learn(self, replayed: PolicyInputs | None, rate_factor: tf.Tensor) -> Metrics:
        """Steps its `optimisers`. `rate_factor` is a scalar."""
        return {}

    def metrics(self, inputs: PolicyInputs, before: PolicyOutputs, after: PolicyOutputs) -> Metrics:
        if not self._classes:
            return {}

        def per_label(values: tf.Tensor, count: tf.Tensor) -> Average:
            return Average(tf.reduce_sum(values, [0, 1]), tf.reduce_sum(count, [0, 1]))

        found = [predictions(self._classes, x.label_logits, inputs.labels) for x in (before, after)]
        losses = (per_label(x.cross_entropy, x.labels) for x in found)
        accuracies = (per_label(x.correct, x.labels) for x in found)
        metrics = before_and_after("label_loss", losses)
        return metrics | before_and_after("label_accuracy", accuracies, rises=True)

    def state(self, group: str) -> Named:
        return states_of(self.optimisers, f"classifier_optimiser/{group}/{{}}")


class HeadLoss(AuxiliaryLoss):
    """The cross-entropy of a head on the policy's own torso."""

    def term(self, replayed: PolicyInputs | None) -> LossTerm:
        def loss(inputs: PolicyInputs, outputs: PolicyOutputs, index: tf.Tensor | int) -> tf.Tensor:
            if replayed is not None:
                inputs = tree.map_structure(lambda x: tf.gather(x, index % x.shape[0]), replayed)
                outputs = self._policy(inputs)
            found = predictions(self._classes, outputs.label_logits, inputs.labels)
            mean = mean_per_set(found.cross_entropy, found.labels, self._policy.parameter_sets)
            return self._config.label_weight * mean

        return loss

    def kl(self, old: PolicyOutputs, new: PolicyOutputs) -> tf.Tensor:
        """Without it the head's weights would move for free, and take the whole step."""
        before, after = (Categorical(self._classes, x.label_logits) for x in (old, new))
        return self._config.label_weight / len(self._classes) * before.kl(after)


class ClassifierLoss(AuxiliaryLoss):
    """Each classifier has an Adam of its own, which rests when a batch lacks its label."""

    def __init__(self, policy: GroupPolicy, config: PPOConfig) -> None:
        super().__init__(policy, config)
        assert isinstance(policy.auxiliary, Classifiers)
        self._classifiers = policy.auxiliary.classifiers
        rate, norm = config.classifier_learning_rate, config.max_gradient_norm
        for index, classifier in enumerate(self._classifiers):
            self.optimisers[str(index)] = Optimiser(classifier.trainable_variables, rate, norm)

    def learn(self, replayed: PolicyInputs | None, rate_factor: tf.Tensor) -> Metrics:
        if replayed is None:
            return {}
        return for_each_batch(tf.function(self._step, autograph=False), replayed, rate_factor)

    def _step(self, inputs: PolicyInputs, rate_factor: tf.Tensor) -> Metrics:
        features = self._policy.features(inputs.observation, inputs.present)
        torso_inputs, metrics = self._policy.torso_inputs(features, inputs), {}
        labels = tf.split(inputs.labels, self._classes, axis=-1)
        for index, (name, classes) in enumerate(self._config.classes.items()):
            with tf.GradientTape() as tape:
                logits, _ = self._classifiers[index](torso_inputs, inputs)
                found = predictions([classes], logits, labels[index])
                count = tf.reduce_sum(found.labels)
                loss = tf.reduce_sum(found.cross_entropy) / tf.maximum(count, 1.0)
            optimiser = self.optimisers[str(index)]
            optimiser.apply(optimiser.gradients(tape, loss), rate_factor, count > 0)
            metrics[f"classifier_loss_{name}"] = single(loss, count > 0)
        return metrics


AUXILIARY_LOSSES = {"none": AuxiliaryLoss, "head": HeadLoss, "classifiers": ClassifierLoss}
