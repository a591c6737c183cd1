"""An agent as a user wrote it from a released guide. It must run without an edit.

Sunehag et al., "Value-Decomposition Networks for Cooperative Multi-Agent Learning": the team's Q
is the sum of each agent's own, and is trained by double Q-learning.
"""

from collections.abc import Iterator
from typing import Any

import covey
from covey import parts

# isort: split
import numpy as np
import tensorflow as tf


@parts.settings
class Config(parts.OffPolicyConfig):
    learning_rate: float = parts.setting(2e-3, "Adam's rate", gt=0, le=1)
    target_rate: float = parts.setting(0.01, "Polyak's τ", gt=0, le=1)
    epsilon: float = parts.setting(0.2, "the chance of a random action", ge=0, le=1)


class EpsilonGreedy(parts.Executor):
    def __init__(self, *arguments: Any, epsilon: float) -> None:
        super().__init__(*arguments)
        self._epsilon = epsilon

    def _explore(self, view: Any, decision: Any) -> tuple[dict, dict]:
        """Takes `[batch, agent, ...]`. Returns the actions, and nothing more to store."""
        actions = parts.random_actions(self._spec, view, self._rng)
        for group, greedy in decision.greedy.items():
            explores = self._rng.random(greedy.shape) < self._epsilon
            actions[group] = np.where(explores, actions[group], greedy)
        return actions, {}


class Trainer(parts.PhasedTrainer):
    def __init__(self, online: Any, target: Any, config: Config, data: Iterator, seed: int) -> None:
        super().__init__(online, data, seed)
        self._target, self._config = target, config
        self._optimiser = parts.Optimiser(online.trainable_variables, config.learning_rate, 10.0)

    def _prepare(self, batch: Any) -> Any:
        """Takes `[batch, time, ...]`. A row has one step, and so two views."""
        self.policy.update_statistics(batch.view)
        rate = tf.where(self._updates == 0, 1.0, self._config.target_rate)
        parts.follow(self._target.variables, self.policy.variables, rate)
        return batch

    def _forward(self, batch: Any) -> parts.Findings:
        """Takes this replica's share of the `[batch, time, ...]` rows."""
        view, taken, wanted = batch.view, 0.0, 0.0
        later, _ = self._target.unroll(self._target.features(view), view, {})
        with tf.GradientTape() as tape:
            values, _ = self.policy.unroll(self.policy.features(view), view, {})
            best = self.policy.greedy(view, values)
            for group, q in values.items():  # [batch, 2, agent, option]
                acted = tf.cast(view.present[group][:, 0], tf.float32)
                own = tf.gather(q[:, 0], batch.action[group][:, 0, :, 0], batch_dims=2)
                next_q = tf.gather(later[group][:, 1], best[group][:, 1, :, 0], batch_dims=2)
                discount = self._config.discount * batch.discount[group][:, 0]
                taken += tf.reduce_sum(acted * own, axis=1)
                wanted += tf.reduce_sum(batch.reward[group][:, 0] + discount * next_q, axis=1)
            errors = tf.where(batch.valid[:, 0], taken - wanted, 0.0)
            loss = tf.reduce_sum(tf.square(errors)) / self._config.batch_size
        return parts.Findings(self._optimiser.gradients(tape, loss), {"loss": parts.single(loss)})

    def _backward(self, findings: parts.Findings, progress: tf.Tensor) -> dict:
        return {"gradient_norm": parts.single(self._optimiser.apply(findings.gradients))}

    def _state(self) -> dict:
        online = parts.by_name("online", self.policy.variables)
        target = parts.by_name("target", self._target.variables)
        return online | target | self._optimiser.state("optimiser")


class VDN(parts.OffPolicyBuilder):
    config_type = Config
    actions = ("discrete",)
    has_team_critic = True

    def resolve(self, profile: Any, steps: int) -> Config:
        config = super().resolve(profile, steps)
        if any(len(group.action.choices) > 1 for group in profile.spec.groups.values()):
            raise covey.UsageError("VDN takes one Discrete action for each agent.")
        return config

    def make_policy(self, spec: Any) -> parts.DecentralisedPolicy:
        """Its outputs are the Q-values, so the greedy action is the best legal one."""
        return parts.DecentralisedPolicy(
            spec,
            layers=(64, 64),
            standardise=self.config.standardise_observations,
            network_factory=self.network_factory,
        )

    def make_executor(self, spec: Any, *arguments: Any) -> EpsilonGreedy:
        return EpsilonGreedy(self.make_policy(spec), *arguments, epsilon=self.config.epsilon)

    def make_trainer(self, spec: Any, dataset: Iterator, seed: int) -> Trainer:
        return Trainer(self.make_policy(spec), self.make_policy(spec), self.config, dataset, seed)
