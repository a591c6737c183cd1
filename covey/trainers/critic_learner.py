"""Reads and fits one group's V or Q in the on-policy family."""

import tensorflow as tf

from covey.losses.masks import mean_weights, weighted_sum
from covey.networks.baselines import ActionValue, Situation, Value
from covey.networks.categorical import Categorical
from covey.networks.custom import has_modes
from covey.networks.modes import training
from covey.specs import ActionSpec, DiscreteAction
from covey.trainers import minibatches, rollouts
from covey.trainers.averages import before_and_after, per_agent
from covey.trainers.base import Metrics
from covey.trainers.on_policy_options import OnPolicyOptions
from covey.trainers.optimiser import Optimiser
from covey.trainers.variables import Named
from covey.types import Nest

_MOST_OPTIONS_SUMMED = 32  # Each costs a pass of Q. Beyond this, draws stand for them.


class CriticLearner:
    """Values here are `[batch, time, agent]`, in the units of the reward."""

    def __init__(
        self, group: str, critic: Value, action: ActionSpec, options: OnPolicyOptions
    ) -> None:
        self._group, self._critic, self._action, self._options = group, critic, action, options
        rate, norm = options.critic_learning_rate, options.max_gradient_norm
        self._optimiser = Optimiser(critic.trainable_variables, rate, norm)

    def value(self, situation: Situation) -> tf.Tensor:
        """Returns V, or Q of the actions in the `[batch, time, ...]` situation."""
        return self._critic.raw(self._critic(situation))

    def baseline(
        self, situation: Situation, outputs: tf.Tensor, legal: Nest, seed: tf.Tensor
    ) -> tf.Tensor:
        """Returns V, or the mean of Q over each agent's own policy with the others' actions held.

        Args:
            situation: `[batch, time, ...]`.
            outputs: the policy's, `[batch, time, agent, n]`.
            legal: its mask, or `()`.
            seed: int64 `[2]`.
        """
        critic, spec = self._critic, self._action
        if not isinstance(critic, ActionValue):
            return self.value(situation)
        masked = tf.is_tensor(legal)
        if (
            isinstance(spec, DiscreteAction)
            and spec.choices[0] == spec.size <= _MOST_OPTIONS_SUMMED
        ):
            chances = Categorical(spec, outputs, legal if masked else None).probabilities
            every = tf.zeros_like(chances)[:, :, None] + tf.eye(spec.size)[:, None]
            values = critic.instead(situation, every) * tf.transpose(chances, [0, 1, 3, 2])
            return critic.raw(tf.reduce_sum(values, axis=2))
        outputs = tf.repeat(outputs[:, :, None], self._options.baseline_draws, axis=2)
        drawn = rollouts.draw_actions(spec, outputs, legal[:, :, None] if masked else (), seed)
        return critic.raw(tf.reduce_mean(critic.instead(situation, drawn), axis=2))

    def learn(
        self, situation: Situation, returns: tf.Tensor, seed: tf.Tensor, rate_factor: tf.Tensor
    ) -> Metrics:
        """Fits the critic to `returns`, for an int64 `[2]` seed and a scalar factor of the rate."""
        critic, options, present = self._critic, self._options, situation.present[self._group]
        critic.returns.update(returns, present)
        target = tf.where(present, critic.standardised(returns), 0.0)

        def loss(rows: tuple[Situation, tf.Tensor], _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            part, wanted = rows
            real = part.present[self._group]
            with training(critic):
                errors = (critic(part) - wanted) ** 2
            return weighted_sum(errors, mean_weights(real)), tf.reduce_any(real)

        before = critic(situation)
        rows = minibatches.steps_as_rows((situation, target))
        schedule = minibatches.Schedule(options.critic_epochs, options.critic_minibatches)
        norms = minibatches.descend(self._optimiser, loss, rows, schedule, seed, rate_factor)
        if has_modes(critic):
            with training(critic, averages="renew"):
                critic(situation)
        errors = (per_agent((x - target) ** 2, present) for x in (before, critic(situation)))
        return before_and_after("critic_loss", errors) | {"critic_gradient_norm": norms}

    def state(self) -> Named:
        return self._optimiser.state(f"critic_optimiser/{self._group}")
