"""The trainer of MACAAC.

Parnika et al., "Attention Actor-Critic algorithm for Multi-Agent Constrained Co-operative RL".
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from covey.environments.signals import COSTS
from covey.executors.maac.costs import EPISODE_COSTS
from covey.losses.masks import zero_where_not
from covey.networks.layers import joined
from covey.trainers.maac.batch import PreparedBatch
from covey.trainers.maac.config import MACAACConfig
from covey.trainers.maac.trainer import MAACTrainer
from covey.trainers.metrics import Metrics, agents_counted, single
from covey.trainers.phased import Findings
from covey.trainers.variables import Named
from covey.types import ByGroup, Experience


def penalty_critic(index: int) -> str:
    """Names the critic of the cost at `index` among the sorted limits."""
    return f"penalty_{index}"


class MACAACTrainer(MAACTrainer[MACAACConfig]):
    """MAAC on r - Σ λ c, with each λ rising while its cost is above its limit."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        config = self._config
        self._names = sorted(config.limits)
        self._limits = np.array([config.limits[name] for name in self._names], np.float32)
        uniform = (
            np.random.default_rng(self._seed).uniform(size=len(self._names)).astype(np.float32)
        )
        self._multipliers = tf.Variable(
            config.largest_initial_multiplier * uniform, trainable=False
        )
        self._episodes = tf.Variable(0.0, trainable=False)  # Counts up to the window.
        self._recent = tf.Variable(tf.zeros(len(self._names) + 1), trainable=False)
        self._one_over_horizon = tf.Variable(0.0, trainable=False)  # Of the batch in hand.

    def record(self, statistics: Mapping[str, list[Any]]) -> None:
        """Keeps a running mean of the episodes' costs, and of their length."""
        count, recent = float(self._episodes.numpy()), self._recent.numpy()
        for episode in np.array(statistics[EPISODE_COSTS], np.float32):
            count = min(count + 1, self._config.cost_window)
            recent = recent + (episode - recent) / count
        self._episodes.assign(count)
        self._recent.assign(recent)

    def _rewards(self, batch: Experience, rows: PreparedBatch) -> dict[str, ByGroup]:
        """Replay holds no multiplier, so old rows are priced as new ones are."""
        costs, priced, acted = {}, {}, rows.acted
        for name, trail in batch.extras[COSTS].items():
            powers = self._config.discount ** np.arange(trail.shape[-1])
            costs[name] = zero_where_not(acted[name], tf.reduce_sum(trail * powers, axis=-1))
            price = tf.reduce_sum(self._multipliers * costs[name][..., :-1], axis=-1)
            priced[name] = batch.reward[name] - price
        rewards = super()._rewards(batch._replace(reward=priced), rows)
        for index in range(len(self._names)):
            rewards[penalty_critic(index)] = {x: c[..., index] for x, c in costs.items()}
        # A steady cost of 1 is worth H = Σ γ^k + Γ H, and the last cost of a row is that 1.
        lost = tf.reduce_sum(zero_where_not(joined(acted), 1 - joined(rows.discount)))
        steps = tf.reduce_sum(joined(costs)[..., -1])
        self._one_over_horizon.assign(tf.math.divide_no_nan(lost, steps))
        return rewards

    def _backward(self, findings: Findings, progress: tf.Tensor) -> Metrics:
        metrics = super()._backward(findings, progress)
        measured, valued = self._recent[:-1], self._valued_costs(findings.metrics)
        estimate = valued if self._config.cost_estimate == "critic" else measured
        agents = agents_counted(findings.metrics, "critic_loss", self._spec)
        due = (self._episodes > 0) & (agents > 0)
        moved = self._multipliers + self._config.multiplier_rate * (estimate - self._limits)
        self._multipliers.assign(tf.where(due, tf.where(moved < 0, 0.0, moved), self._multipliers))
        logged = {"multiplier": self._multipliers, "measured_cost": measured, "valued_cost": valued}
        for metric, values in logged.items():
            metrics |= {f"{metric}/{name}": single(values[i]) for i, name in enumerate(self._names)}
        return metrics

    def _valued_costs(self, metrics: Metrics) -> tf.Tensor:
        """Returns the penalty critics' `[cost]` estimates, as if costs were spread evenly."""
        values = []
        for critic in map(penalty_critic, range(len(self._names))):
            groups = [metrics[f"{critic}_value/{name}"] for name in self._spec.groups]
            total, count = (tf.reduce_sum(tf.concat(x, axis=0)) for x in zip(*groups, strict=True))
            values.append(tf.math.divide_no_nan(total, count))
        length = self._recent[-1]
        if not self._config.horizon:
            return tf.stack(values) * self._one_over_horizon * length
        # Values end with the episode, so its step k adds γ^k to length - k of them.
        step = np.arange(self._config.horizon, dtype=np.float32)
        worth = tf.reduce_sum(self._config.discount**step * tf.nn.relu(length - step))
        return tf.stack(values) * tf.math.divide_no_nan(length**2, worth)

    def _state(self) -> Named:
        return super()._state() | {
            "multipliers": self._multipliers,
            "recent_episodes/count": self._episodes,
            "recent_episodes/means": self._recent,
        }
