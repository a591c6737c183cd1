"""What the policy-gradient trainer shares with MAT's: fresh rollouts, limits and replicas."""

import abc
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import tensorflow as tf

from covey.losses.returns import steps_ahead
from covey.networks import names
from covey.networks.actor_critic import ActorCritic
from covey.networks.critics.baselines import Value
from covey.trainers import lag, rollouts
from covey.trainers.base import Trainer, for_each_batch
from covey.trainers.metrics import Metrics
from covey.trainers.multipliers import multipliers_for
from covey.trainers.policy_gradient.config import SurrogateConfig
from covey.trainers.variables import Named, by_name
from covey.types import BEHAVIOUR, ByGroup, Nest, Rollout

C = TypeVar("C", bound=SurrogateConfig)


class RolloutTrainer(Trainer, Generic[C]):
    """One update is a whole iteration, with all its epochs."""

    def __init__(
        self, networks: ActorCritic[Value], config: C, dataset: Iterator[Rollout], seed: int
    ) -> None:
        super().__init__(networks.policy, dataset, seed)
        self._networks, self._config = networks, config
        self._multipliers = multipliers_for(config, seed)

    @abc.abstractmethod
    def _learn(self, batch: Rollout, raw: Rollout, progress: tf.Tensor) -> Metrics:
        """Takes clean `[batch, time, ...]` rollouts, those that they were, and a scalar."""

    def step(self) -> None:
        batches, lags = lag.without_stale(next(self._batches), self.updates, self._config.max_lag)
        self.learn_from(batches)
        self._add_metrics(lags)

    def _update(self, batch: Rollout, progress: tf.Tensor) -> Metrics:
        metrics: Metrics = {}
        if self._multipliers:
            metrics = self._multipliers.step(progress)
            self._multipliers.observe(batch)
            batch = self._multipliers.priced(batch)
        clean = rollouts.cleaned(batch)
        metrics |= self._learn(clean, batch, progress)
        # Last, since π_old must scale its observations as it did when it acted.
        self._networks.update_statistics(clean.view)
        self._updates.assign_add(1)
        return metrics

    def _make_step(self) -> Callable[[Nest, tf.Tensor], Metrics]:
        if (strategy := self._strategy) is None:
            return super()._make_step()
        update = tf.function(self._warming_up(self._update), autograph=False)

        def step(batches: Nest, progress: tf.Tensor) -> Metrics:
            with strategy.scope():
                return for_each_batch(update, batches, progress)

        return tf.function(step, autograph=False)

    def _sampled(self, batch: Rollout, taken: ByGroup) -> ByGroup:
        """Returns the `[batch, time, agent, action.size]` `taken`, with unsquashed numbers."""
        sampled = dict(taken)
        for name, group in self._spec.groups.items():
            if box := group.action.box:
                numbers = batch.extras[BEHAVIOUR][name].unsquashed_action
                sampled[name] = tf.concat([numbers, taken[name][..., box.size :]], axis=-1)
        return sampled

    def _steps_of(self, group: str, batch: Rollout) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns `[batch, time, agent]`: Γ, and whether the next step is of the same life."""
        goes_on = steps_ahead(batch.view.present[group]) & ~batch.last[group]
        return self._config.discount * batch.discount[group], goes_on

    def _state(self) -> Named:
        return by_name(names.ONLINE, self._networks.variables)
