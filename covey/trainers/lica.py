"""The trainer of LICA.

Zhou et al., "Learning Implicit Credit Assignment for Cooperative Multi-Agent RL".
"""

from collections.abc import Iterator
from typing import NamedTuple

import tensorflow as tf
import tree

from covey.losses import adaptive_entropy, advantages
from covey.losses.masks import mean_weights, weighted_sum, zero_where_not
from covey.networks import actions
from covey.networks.actors import Seen
from covey.networks.categorical import Categorical
from covey.networks.layers import flatten, joined
from covey.networks.modes import training
from covey.networks.on_policy import ActorsAndMixer
from covey.networks.reward_normaliser import RewardNormaliser
from covey.specs import DiscreteAction
from covey.trainers import batches, rollouts
from covey.trainers.averages import Average, single
from covey.trainers.base import Metrics
from covey.trainers.lag import QueueTrainer
from covey.trainers.on_policy_options import LICAOptions
from covey.trainers.optimiser import Optimiser
from covey.trainers.phased import Findings, Phase, PhasedTrainer
from covey.trainers.variables import Named, by_name, follow
from covey.types import ByGroup, Rollout


class Rows(NamedTuple):
    """A prepared batch.

    Attributes:
        seen: by group.
        state: scaled, `[batch, time, 1, ...]`.
        action: all agents' one-hot actions joined, `[batch, time, 1, all options]`.
        target: `[batch, time]`, y.
        weights: `[batch, time]`, for the mean over real steps.
        entropy_weights: `[batch, time]`, those times the weight of the entropy.
        noise: Gumbel draws by group, shaped like the logits.
    """

    seen: dict[str, Seen]
    state: tf.Tensor
    action: tf.Tensor
    target: tf.Tensor
    weights: tf.Tensor
    entropy_weights: tf.Tensor
    noise: ByGroup


class LICATrainer(PhasedTrainer, QueueTrainer):
    """A critic step, and then the policies climb that critic through their probabilities."""

    def __init__(
        self, networks: ActorsAndMixer, options: LICAOptions, dataset: Iterator[Rollout], seed: int
    ) -> None:
        super().__init__(networks.policy, dataset, seed)
        self._networks, self._options = networks, options
        self._actors, self._groups = networks.policy.actors, networks.policy.spec.groups
        self._rewards = RewardNormaliser("rewards")
        follow(networks.target.variables, networks.critic.variables, rate=1.0)
        acting = [x for actor in self._actors.values() for x in actor.acting_variables]
        judging, norm = networks.critic.trainable_variables, options.max_gradient_norm
        self._policy_optimiser = Optimiser(acting, options.policy_learning_rate, norm)
        self._critic_optimiser = Optimiser(judging, options.critic_learning_rate, norm)

    def _phases(self) -> list[Phase]:
        return [*super()._phases(), Phase(self._policy_forward, self._policy_backward)]

    def _prepare(self, batch: Rollout) -> Rows:
        paid = zero_where_not(batch.valid, batch.reward)  # Absent agents' count for the team.
        batch = rollouts.cleaned(batch)._replace(reward=paid)
        networks, options = self._networks, self._options
        networks.update_statistics(batch.view)
        seen = rollouts.seen_by(networks.policy, batch)
        thoughts = {name: actor(seen[name]) for name, actor in self._actors.items()}
        ahead = rollouts.thoughts_ahead(networks.policy, batch, seen, thoughts)
        drawn, noise = {}, {}
        for index, (name, group) in enumerate(self._groups.items()):
            legal, seed = batch.reached.legal.get(name, ()), self._noise_seed(2 * index)
            drawn[name] = rollouts.draw_actions(group.action, ahead[name].outputs, legal, seed)
            shape = thoughts[name].outputs.shape
            noise[name] = actions.gumbel_noise(shape, self._noise_seed(2 * index + 1))

        action, weights = (
            _team(rollouts.action_vectors(networks.policy, batch)),
            mean_weights(batch.valid),
        )
        policies = self._policies(seen, {name: each.outputs for name, each in thoughts.items()})
        weight = options.entropy_weight
        if options.adaptive_entropy:
            entropy = weighted_sum(_mean_entropy(policies, seen), weights)
            weight = adaptive_entropy.entropy_weight(weight, entropy)
        target = self._target(batch, action, _team(batches.only(batch.reached.present, drawn)))
        state = networks.scaled_state(batch.view)
        return Rows(seen, state, action, target, weights, weight * weights, noise)

    def _target(self, batch: Rollout, action: tf.Tensor, drawn: tf.Tensor) -> tf.Tensor:
        """Returns y, `[batch, time]`. `drawn` stands for the next `action` where there is none."""
        options, goes_on = self._options, rollouts.one_later(batch.valid) & ~batch.over
        next_action = tf.where(goes_on[..., None, None], rollouts.one_later(action), drawn)
        next_value = self._networks.target(self._networks.scaled_state(batch.reached), next_action)
        reward = tf.reduce_mean(joined(batch.reward), axis=2)
        discount = options.discount * batch.team_discount
        if options.standardise_rewards:
            self._rewards.update(reward, discount, batch.valid)
        reward = self._rewards(reward, discount)
        found = advantages.lambda_returns(reward, discount, next_value, goes_on, options.td_lambda)
        return zero_where_not(batch.valid, found)

    def _forward(self, rows: Rows) -> Findings:
        with tf.GradientTape() as tape, training(self._networks.critic):
            value = self._networks.critic(rows.state, rows.action, rows.weights > 0)
            error = value - rows.target
            loss = weighted_sum(error**2, rows.weights)
        logged = {
            "critic_loss": error**2,
            "td_error": tf.abs(error),
            "mean_q": self._rewards.raw_value(value),
            "mean_target": self._rewards.raw_value(rows.target),
        }
        return Findings(self._critic_optimiser.gradients(tape, loss), _means(logged, rows.weights))

    def _backward(self, findings: Findings, progress: tf.Tensor) -> Metrics:
        optimiser, due = self._critic_optimiser, findings.metrics["critic_loss"].count > 0
        norm = optimiser.apply(findings.gradients, self._rate_factor(progress), due)
        copied = tf.cast(optimiser.steps % self._options.target_update_period == 0, tf.float32)
        follow(self._networks.target.variables, self._networks.critic.variables, copied)
        return {"critic_gradient_norm": single(norm, due)}

    def _policy_forward(self, rows: Rows) -> Findings:
        with tf.GradientTape() as tape, training(self.policy):
            logits = {name: actor(rows.seen[name]).outputs for name, actor in self._actors.items()}
            policies = self._policies(rows.seen, logits)
            relaxed = {
                name: zero_where_not(
                    rows.seen[name].present, self._relaxed(name, x, rows.noise[name])
                )
                for name, x in policies.items()
            }
            value = self._networks.critic(rows.state, _team(relaxed))
            entropy = _mean_entropy(policies, rows.seen)
            loss = -weighted_sum(value, rows.weights) - weighted_sum(entropy, rows.entropy_weights)
        metrics = _means({"entropy": entropy}, rows.weights)
        metrics["policy_loss"] = Average(loss, metrics["entropy"].count)
        return Findings(self._policy_optimiser.gradients(tape, loss), metrics)

    def _policy_backward(self, findings: Findings, progress: tf.Tensor) -> Metrics:
        due = findings.metrics["entropy"].count > 0
        norm = self._policy_optimiser.apply(findings.gradients, self._rate_factor(progress), due)
        return {"policy_gradient_norm": single(norm, due)}

    def _policies(self, seen: dict[str, Seen], logits: ByGroup) -> dict[str, Categorical]:
        """Takes `[batch, time, agent, action.size]` logits."""
        specs = {name: self._spec_of(name) for name in logits}
        return {
            x: Categorical(s, logits[x], seen[x].legal if s.masked else None)
            for x, s in specs.items()
        }

    def _relaxed(self, group: str, policy: Categorical, noise: tf.Tensor) -> tf.Tensor:
        """Returns what the critic is shown of a policy, shaped like its logits and `noise`."""
        options = self._options
        if not options.gumbel:
            return policy.probabilities
        scores = (policy.log_probabilities + noise) / options.temperature
        return actions.relaxed_choice(self._spec_of(group), scores, options.straight_through)

    def _spec_of(self, group: str) -> DiscreteAction:
        spec = self._groups[group].action
        assert isinstance(spec, DiscreteAction)
        return spec

    def _rate_factor(self, progress: tf.Tensor) -> tf.Tensor:
        return 1 - self._options.learning_rate_decay * progress

    def _state(self) -> Named:
        state = by_name("online", self._networks.variables)
        state |= by_name("target", self._networks.target.variables)
        state |= by_name("rewards", self._rewards.variables)
        state |= self._policy_optimiser.state("policy_optimiser")
        return state | self._critic_optimiser.state("critic_optimiser")


def _team(vectors: ByGroup) -> tf.Tensor:
    """Joins `[batch, time, agent, action.size]` into `[batch, time, 1, all options]`."""
    return joined(tree.map_structure(lambda x: flatten(x, keep=2), vectors))[:, :, None]


def _mean_over_agents(values: ByGroup, present: ByGroup) -> tf.Tensor:
    """Maps `[batch, time, agent]` values and their bool masks to `[batch, time]`."""
    counted = tf.cast(joined(present), tf.float32)
    return tf.reduce_sum(joined(values) * counted, 2) / tf.maximum(tf.reduce_sum(counted, 2), 1.0)


def _mean_entropy(policies: dict[str, Categorical], seen: dict[str, Seen]) -> tf.Tensor:
    """Returns `[batch, time]`."""
    entropies = {name: policy.entropy() for name, policy in policies.items()}
    return _mean_over_agents(entropies, {name: each.present for name, each in seen.items()})


def _means(values: dict[str, tf.Tensor], weights: tf.Tensor) -> Metrics:
    """Takes `[batch, time]` values, and weights of that shape."""
    share = tf.reduce_sum(weights)
    return {name: Average(weighted_sum(x, weights), share) for name, x in values.items()}
