"""The losses of Multi-Explore.

Iqbal and Sha, "Coordinated Exploration via Intrinsic Rewards for Multi-Agent RL".
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sonnet as snt
import tensorflow as tf
from acme.tf import losses

from covey.losses import soft_policy
from covey.losses.masks import weighted_sum, zero_where_not
from covey.networks.categorical import Categorical
from covey.networks.layers import joined, variables_of
from covey.networks.modes import training
from covey.networks.multi_head import MultiHeadActorCritic, anyone_present
from covey.trainers.averages import per_agent, single
from covey.trainers.base import Metrics
from covey.trainers.optimiser import Optimiser
from covey.trainers.phased import Findings
from covey.trainers.soft import Rows, SoftTrainer
from covey.trainers.soft_options import ExplorationOptions
from covey.trainers.variables import Named
from covey.types import ByGroup, Experience

# The extras that a batch must have been given.
INTRINSIC_REWARD = "intrinsic_reward"  # `[batch, 1, agent, kind]`, discounted over the row's steps.
INTRINSIC_DISCOUNT = "intrinsic_discount"  # `[batch, 1, agent]`, γ^n of the intrinsic reward.


class Lesson(NamedTuple):
    """One group's rewards, and their discounts with every factor of γ.

    Attributes:
        intrinsic_reward: `[batch, 1, agent, kind]`. The others are `[batch, 1, agent, 1]`.
    """

    reward: tf.Tensor
    discount: tf.Tensor
    intrinsic_reward: tf.Tensor
    intrinsic_discount: tf.Tensor


class MultiHeadTrainer(SoftTrainer[MultiHeadActorCritic, ExplorationOptions]):
    """Trains every head from every row. The heads that have a kind of curiosity come first."""

    def __init__(
        self,
        online: MultiHeadActorCritic,
        target: MultiHeadActorCritic,
        options: ExplorationOptions,
        dataset: Iterator[Experience],
        seed: int,
    ) -> None:
        super().__init__(online, target, options, dataset, seed)
        self._head_axes = (len(options.heads),)
        self._critic_optimiser = Optimiser(
            online.critic.trainable_variables,
            options.critic_learning_rate,
            options.critic_clipping,
            options.critic_l2,
        )

    def _update_statistics(self, batch: Experience) -> None:
        super()._update_statistics(batch)
        self._online.critic.normaliser.update(batch.view.state, anyone_present(batch.view))

    def _lesson(self, batch: Experience, acted: ByGroup) -> dict[str, Lesson]:
        lessons = {}
        for name, mask in acted.items():
            lives_on = mask & batch.view.present[name][:, 1:] & ~batch.view.first[name][:, 1:]
            intrinsic_discount = zero_where_not(lives_on, batch.extras[INTRINSIC_DISCOUNT][name])
            lessons[name] = Lesson(
                reward=batch.reward[name][..., None],
                discount=self._options.discount * batch.discount[name][..., None],
                intrinsic_reward=zero_where_not(mask, batch.extras[INTRINSIC_REWARD][name]),
                intrinsic_discount=intrinsic_discount[..., None],
            )
        return lessons

    def _forward(self, rows: Rows) -> Findings:
        targets, errors, metrics = self._critic_targets(rows), {}, {}
        taken = {name: action[..., None, :] for name, action in rows.action.items()}
        by_head = {name: tf.tile(x, [1, 1, 1, *self._head_axes, 1]) for name, x in taken.items()}
        with tf.GradientTape() as tape, training(self._online.critic):
            branches = self._online.critic(rows.view, by_head)
            for name, (extrinsic_target, intrinsic_target) in targets.items():
                extrinsic, intrinsic = (
                    soft_policy.value_of(q[name], taken[name]) for q in branches
                )
                squared = tf.reduce_sum(tf.square(extrinsic - extrinsic_target), axis=-1)
                huber = tf.reduce_sum(losses.huber(intrinsic - intrinsic_target, 1.0), axis=-1)
                errors[name] = squared + huber
                logged = {
                    "critic_loss": errors[name],
                    "extrinsic_loss": squared,
                    "intrinsic_loss": huber,
                    "mean_q": tf.reduce_mean(extrinsic, axis=-1),
                }
                for metric, values in logged.items():
                    metrics[f"{metric}/{name}"] = per_agent(values, rows.weights[name] > 0)
            loss = weighted_sum(joined(errors), joined(rows.weights))
        return Findings(self._critic_optimiser.gradients(tape, loss), metrics)

    def _backward(self, findings: Findings, progress: tf.Tensor) -> Metrics:
        critic, optimiser = self._online.critic, self._critic_optimiser
        shared = variables_of(critic.encoder)
        gradients = optimiser.divided(findings.gradients, shared, critic.num_branches)
        due = self._agents_in(findings.metrics, "critic_loss") > 0
        norm = optimiser.apply(gradients, self._rate_factor(progress), due)
        return {"critic_gradient_norm": single(norm, due)}

    def _critic_targets(self, rows: Rows) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        """Returns `[batch, 1, agent, head]` for E, and `[batch, 1, agent, kind]` for I."""
        view, policy, alpha = rows.next_view, self._target.policy, self._options.entropy_weight
        policies, drawn = self._draw(policy, policy.features(view), view, rows.next_noise)
        extrinsic, intrinsic = self._target.critic(view, drawn)
        kinds, targets = len(self._options.kinds), {}
        for name, x in rows.lesson.items():
            log_probability, action = policies[name].log_probability(drawn[name]), drawn[name]
            next_extrinsic = soft_policy.value_of(extrinsic[name], action)
            next_intrinsic = soft_policy.value_of(intrinsic[name], action[..., :kinds, :])
            targets[name] = (
                soft_policy.critic_target(
                    x.reward, x.discount, next_extrinsic, log_probability, alpha
                ),
                soft_policy.critic_target(
                    x.intrinsic_reward,
                    x.intrinsic_discount,
                    next_intrinsic,
                    log_probability[..., :kinds],
                    alpha,
                ),
            )
        return targets

    def _policy_values(self, rows: Rows, features: ByGroup, actions: ByGroup) -> ByGroup:
        extrinsic, intrinsic = self._online.critic(rows.view, actions)
        plain_heads = [(0, 0)] * 3 + [
            (0, len(self._options.heads) - len(self._options.kinds)),
            (0, 0),
        ]
        beta = self._options.intrinsic_weight
        return {x: q + beta * tf.pad(intrinsic[x], plain_heads) for x, q in extrinsic.items()}

    def _policy_backward(self, findings: Findings, progress: tf.Tensor) -> Metrics:
        gradients = {}
        for name, optimiser in self._policy_optimisers.items():
            trunk = variables_of(*self._trunk(name))
            gradients[name] = optimiser.divided(findings.gradients[name], trunk, *self._head_axes)
        return super()._policy_backward(findings._replace(gradients=gradients), progress)

    def _entropies(self, policy: Categorical) -> dict[str, tf.Tensor]:
        by_head = zip(self._options.heads, tf.unstack(policy.entropy(), axis=-1), strict=True)
        return {f"entropy_{head}": entropy for head, entropy in by_head}

    def _target_rate(self) -> tf.Tensor | float:
        if period := self._options.target_update_period:
            return tf.cast((self._updates + 1) % period == 0, tf.float32)
        return super()._target_rate()

    def _trunk(self, group: str) -> Sequence[snt.Module]:
        """The critic reads only the state, so the policies train the observation network."""
        encoder = self._online.policy.groups[group].encoder
        return [*super()._acting_modules(group), *filter(None, [encoder])]

    def _acting_modules(self, group: str) -> list[snt.Module]:
        return [*self._trunk(group), self._online.policy.heads[group]]

    def _state(self) -> Named:
        return super()._state() | self._critic_optimiser.state("critic_optimiser")
