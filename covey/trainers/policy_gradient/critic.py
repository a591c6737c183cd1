"""Reads and fits one group's V, the team's, or COMA's Q.

Values here are `[batch, time, agent]`, in the units of the reward.
"""

import tensorflow as tf
import tree

from covey.losses.masks import mean_weights, weighted_sum
from covey.networks.critics.base import CriticInputs
from covey.networks.critics.baselines import CounterfactualValue, Value
from covey.networks.custom import has_modes
from covey.networks.distributions import Categorical, sample_action
from covey.networks.group_policy import GroupPolicy
from covey.networks.modes import training
from covey.trainers import replicas
from covey.trainers.metrics import Metrics, before_and_after, per_agent
from covey.trainers.optimiser import Optimiser
from covey.trainers.policy_gradient import minibatches
from covey.trainers.policy_gradient.config import PPOConfig
from covey.trainers.policy_gradient.modes import renew_averages
from covey.trainers.variables import Named
from covey.types import ByGroup, Nest

_MOST_OPTIONS_SUMMED = 32  # Each costs a pass of Q. Beyond this, samples stand for them.

# What a critic is called with: its inputs, and each group's action vectors.
Arguments = tuple[CriticInputs, ByGroup]


def value(critic: Value, arguments: Arguments) -> tf.Tensor:
    """Returns V, or Q of the actions, for `[batch, time, ...]` arguments."""
    return critic.raw(critic(*arguments))


def counterfactual_baseline(
    critic: CounterfactualValue,
    arguments: Arguments,
    policy: GroupPolicy,
    outputs: tf.Tensor,
    legal: Nest,
    draws: int,
    seed: tf.Tensor,
) -> tf.Tensor:
    """Returns the mean of Q over each agent's own policy, with the others' actions held.

    Args:
        critic: one group's.
        arguments: `[batch, time, ...]`.
        policy: that group's.
        outputs: its raw ones, `[batch, time, agent, n]`.
        legal: its mask, or `()`.
        draws: how many samples stand for actions that are too many to sum.
        seed: int64 `[2]`.
    """
    own, options = policy.distribution(outputs, legal), outputs.shape[-1]
    if isinstance(own, Categorical) and own.choices[0] == options <= _MOST_OPTIONS_SUMMED:
        every = tf.zeros_like(outputs)[:, :, None] + tf.eye(options)[:, None]
        values = critic.instead(*arguments, every) * tf.transpose(own.probs, [0, 1, 3, 2])
        return critic.raw(tf.reduce_sum(values, axis=2))
    outputs = tf.repeat(outputs[:, :, None], draws, axis=2)
    legal = tree.map_structure(lambda mask: mask[:, :, None], legal)
    samples = sample_action(policy.distribution(outputs, legal), seed)
    return critic.raw(tf.reduce_mean(critic.instead(*arguments, samples), axis=2))


class CriticUpdate:
    """One critic, with its optimiser."""

    def __init__(self, name: str, critic: Value, config: PPOConfig) -> None:
        """`name` is the group's, or `TEAM`."""
        self._name, self.critic, self._config = name, critic, config
        rate, norm = config.critic_learning_rate, config.max_gradient_norm
        self._optimiser = Optimiser(critic.trainable_variables, rate, norm)

    def learn(
        self, arguments: Arguments, returns: tf.Tensor, seed: tf.Tensor, rate_factor: tf.Tensor
    ) -> Metrics:
        """Fits the critic to `returns`, for an int64 `[2]` seed and a scalar factor of the rate."""
        critic, config, present = self.critic, self._config, self.critic.counted(arguments[0])
        critic.returns.update(returns, present)
        target = tf.where(present, critic.standardised(returns), 0.0)

        def loss(rows: tuple[Arguments, tf.Tensor], _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            real = critic.counted(rows[0][0])
            (own, wanted), weights = replicas.own_share((rows, mean_weights(real)))
            with training(critic):
                errors = (critic(*own) - wanted) ** 2
            return weighted_sum(errors, weights), tf.reduce_any(real)

        before = critic(*arguments)
        rows = minibatches.steps_as_rows((arguments, target))
        passes = config.critic_epochs, config.critic_minibatches
        norms = minibatches.descend(self._optimiser, loss, rows, *passes, seed, rate_factor)
        if has_modes(critic):
            renew_averages(critic, lambda: critic(*arguments))
        errors = (per_agent((x - target) ** 2, present) for x in (before, critic(*arguments)))
        return before_and_after("critic_loss", errors) | {"critic_gradient_norm": norms}

    def state(self) -> Named:
        return self._optimiser.state(f"critic_optimiser/{self._name}")
