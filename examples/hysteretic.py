"""A new agent in one file: `covey train examples/hysteretic.py:Hysteretic --env ENV`.

Matignon et al., "Hysteretic Q-learning". Each agent learns on its own, and more slowly from bad
news than from good, since bad news is often only a teammate's exploring.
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
    hysteresis: float = parts.setting(0.7, "the weight of bad news; 1 is Q-learning", gt=0, le=1)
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
        view, config, loss, errors, acted = batch.view, self._config, 0.0, {}, {}
        later, _ = self._target.unroll(self._target.features(view), view, {})
        with tf.GradientTape() as tape:
            values, _ = self.policy.unroll(self.policy.features(view), view, {})
            best = self.policy.greedy(view, values)
            for group, q in values.items():  # [batch, 2, agent, option]
                taken = tf.gather(q[:, 0], batch.action[group][:, 0, :, 0], batch_dims=2)
                next_q = tf.gather(later[group][:, 1], best[group][:, 1, :, 0], batch_dims=2)
                discount = config.discount * batch.discount[group][:, 0]
                wanted = batch.reward[group][:, 0] + discount * next_q
                acted[group] = view.present[group][:, 0] & batch.valid
                errors[group] = news = tf.where(acted[group], wanted - taken, 0.0)
                squares = tf.where(news < 0, config.hysteresis, 1.0) * tf.square(news)
                squares = parts.weighed(squares, parts.importance_of(batch))
                loss += tf.reduce_sum(squares) / config.batch_size
        gradients, metrics = self._optimiser.gradients(tape, loss), {"loss": parts.single(loss)}
        return parts.Findings(gradients, metrics, errors=parts.row_errors(errors, acted))

    def _backward(self, findings: parts.Findings, progress: tf.Tensor) -> dict:
        norm = self._optimiser.apply(findings.gradients, rate_factor=1 - progress)
        return {"gradient_norm": parts.single(norm)}

    def _state(self) -> dict:
        online = parts.by_name("online", self.policy.variables)
        target = parts.by_name("target", self._target.variables)
        return online | target | self._optimiser.state("optimiser")


class Hysteretic(parts.OffPolicyBuilder):
    config_type = Config
    actions = ("discrete",)

    def resolve(self, profile: Any, steps: int) -> Config:
        config = super().resolve(profile, steps)
        if any(len(group.action.choices) > 1 for group in profile.spec.groups.values()):
            raise covey.UsageError("this agent takes one Discrete action for each agent.")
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
