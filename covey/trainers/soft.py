"""What the trainers of the attention family share: a critic step, then a soft policy step."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

import sonnet as snt
import tensorflow as tf
import tree

from covey.losses import soft_policy
from covey.losses.masks import mean_weights_per_agent, weighted_sum
from covey.networks import actions
from covey.networks.categorical import Categorical
from covey.networks.modes import training
from covey.networks.policies import DecentralisedPolicy
from covey.specs import DiscreteAction
from covey.trainers import batches
from covey.trainers.averages import Average, per_agent
from covey.trainers.base import Metrics
from covey.trainers.optimiser import Optimiser, PerAgentOptimiser
from covey.trainers.phased import Findings, Phase, PhasedTrainer
from covey.trainers.soft_options import SoftOptions
from covey.trainers.variables import Named, by_name, follow
from covey.types import ByGroup, Experience, Nest, View


class Networks(Protocol):
    @property
    def policy(self) -> DecentralisedPolicy: ...

    @property
    def variables(self) -> Sequence[tf.Variable]: ...


N = TypeVar("N", bound=Networks)
O = TypeVar("O", bound=SoftOptions)  # noqa: E741


class Rows(NamedTuple):
    """A prepared batch of transitions. Padding and absent agents are blank.

    Attributes:
        view: `[batch, 1, ...]`.
        next_view: `[batch, 1, ...]`.
        action: one-hot `[batch, 1, agent, action.size]`.
        weights: `[batch, 1, agent]`, to sum each agent's masked mean over the whole batch.
        noise: Gumbel draws shaped like the policy's logits, for `view`.
        next_noise: the same for `next_view`.
        lesson: the `[batch, ...]` tensors that only the critics' losses need.
        aside: the `[batch, ...]` tensors of any further phase.
    """

    view: View
    next_view: View
    action: ByGroup
    weights: ByGroup
    noise: ByGroup
    next_noise: ByGroup
    lesson: Nest
    aside: Nest = ()


class SoftTrainer(PhasedTrainer, Generic[N, O]):
    """A subclass's `_forward` and `_backward` step the critics. The policies follow the result."""

    _head_axes: tuple[int, ...] = ()  # Of the logits, between the agent's and the options'.

    def __init__(
        self, online: N, target: N, options: O, dataset: Iterator[Experience], seed: int
    ) -> None:
        super().__init__(online.policy, dataset, seed)
        self._online, self._target, self._options = online, target, options
        self._spec = online.policy.spec
        follow(target.variables, online.variables, rate=1.0)
        self._policy_optimisers = {name: self._policy_optimiser(name) for name in self._spec.groups}

    @abc.abstractmethod
    def _lesson(self, batch: Experience, acted: ByGroup) -> Nest:
        """Takes a clean `[batch, 1, ...]` batch, and who acted in it, bool `[batch, 1, agent]`."""

    @abc.abstractmethod
    def _policy_values(self, rows: Rows, features: ByGroup, actions: ByGroup) -> ByGroup:
        """Returns the Q that policies climb, shaped like the one-hot `actions` and their logits.

        `features` are `[batch, 1, agent, feature]`.
        """

    def _phases(self) -> list[Phase]:
        return [*super()._phases(), Phase(self._policy_forward, self._policy_backward)]

    def _prepare(self, batch: Experience) -> Rows:
        batch = batches.cleaned(batch)
        acted = batches.acted(batch)
        self._update_statistics(batch)
        for target, online in zip(self._target.variables, self._online.variables, strict=True):
            if not online.trainable:  # The targets scale their inputs as the online networks do.
                target.assign(online)
        groups, size = self._spec.groups, batch.valid.shape[0]
        noise = {
            name: actions.gumbel_noise(
                [size, 2, group.size, *self._head_axes, group.action.size], self._noise_seed(index)
            )
            for index, (name, group) in enumerate(groups.items())
        }
        now, later = slice(0, 1), slice(1, 2)
        return Rows(
            view=batches.in_time(batch.view, now),
            next_view=batches.in_time(batch.view, later),
            action={x: actions.as_vector(g.action, batch.action[x]) for x, g in groups.items()},
            weights=tree.map_structure(mean_weights_per_agent, acted),
            noise=batches.in_time(noise, now),
            next_noise=batches.in_time(noise, later),
            lesson=self._lesson(batch, acted),
        )

    def _update_statistics(self, batch: Experience) -> None:
        self._online.policy.update_statistics(batch.view)

    def _draw(
        self, policy: DecentralisedPolicy, features: ByGroup, view: View, noise: ByGroup
    ) -> tuple[dict[str, Categorical], ByGroup]:
        """Returns each group's distribution and a fresh action, for arguments as in `Rows`."""
        policies = {}
        for name, logits in policy.unroll(features, view, {})[0].items():
            spec, legal = self._spec.groups[name].action, view.legal.get(name)
            assert isinstance(spec, DiscreteAction)
            if legal is not None and self._head_axes:
                legal = legal[..., None, :]
            policies[name] = Categorical(spec, logits, legal)
        return policies, {name: each.draw(noise[name]) for name, each in policies.items()}

    def _policy_forward(self, rows: Rows) -> Findings:
        losses, metrics = [], {}
        trained = [module for name in self._spec.groups for module in self._acting_modules(name)]
        with tf.GradientTape() as tape, training(*trained):
            features = self._online.policy.features(rows.view)
            policies, fresh = self._draw(self._online.policy, features, rows.view, rows.noise)
            with tape.stop_recording():
                q = self._policy_values(rows, features, fresh)
            for name, policy in policies.items():
                loss = self._policy_loss(policy, fresh[name], q[name])
                loss = tf.reduce_sum(loss, axis=-1) if self._head_axes else loss
                losses.append(weighted_sum(loss, rows.weights[name]))
                for metric, values in {"policy_loss": loss, **self._entropies(policy)}.items():
                    metrics[f"{metric}/{name}"] = per_agent(values, rows.weights[name] > 0)
            total = tf.add_n(losses)
        variables = {name: x.variables for name, x in self._policy_optimisers.items()}
        zero = tf.UnconnectedGradients.ZERO
        gradients = tape.gradient(total, variables, unconnected_gradients=zero)
        return Findings(tree.map_structure(tf.convert_to_tensor, gradients), metrics)

    def _policy_loss(self, policy: Categorical, action: tf.Tensor, q: tf.Tensor) -> tf.Tensor:
        """Takes a fresh action and its values, both shaped like the logits."""
        weights = self._options.entropy_weight, self._options.logit_penalty
        if self._options.policy_gradient == "expected":
            return soft_policy.expected_policy_loss(policy, q, *weights)
        return soft_policy.policy_loss(policy, action, q, *weights)

    def _entropies(self, policy: Categorical) -> dict[str, tf.Tensor]:
        """Returns `[batch, 1, agent]` metrics."""
        return {"entropy": policy.entropy()}

    def _policy_backward(self, findings: Findings, progress: tf.Tensor) -> Metrics:
        metrics = {}
        for name in self._spec.groups:
            due = tf.reduce_any(findings.metrics[f"policy_loss/{name}"].count > 0)
            norm = self._policy_optimisers[name].apply(
                findings.gradients[name], self._rate_factor(progress), due
            )
            counted = tf.cast(due, tf.float32) * tf.ones_like(norm)
            metrics[f"policy_gradient_norm/{name}"] = Average(norm, counted)
        follow(self._target.variables, self._online.variables, self._target_rate())
        return metrics

    def _rate_factor(self, progress: tf.Tensor) -> tf.Tensor:
        return 1 - self._options.learning_rate_decay * progress

    def _target_rate(self) -> tf.Tensor | float:
        return self._options.target_update_rate

    def _acting_modules(self, group: str) -> list[snt.Module]:
        return self._online.policy.groups[group].acting_modules

    def _policy_optimiser(self, group: str) -> Optimiser:
        options, size = self._options, self._spec.groups[group].size
        return PerAgentOptimiser(
            self._acting_modules(group),
            1 if options.shared_weights else size,
            options.policy_learning_rate,
            options.policy_clipping,
        )

    def _agents_in(self, metrics: Mapping[str, Average], metric: str) -> tf.Tensor:
        """Returns the scalar number of agents that a per-agent metric has counted at all."""
        counts = [metrics[f"{metric}/{name}"].count for name in self._spec.groups]
        return tf.reduce_sum(tf.cast(tf.concat(counts, axis=0) > 0, tf.float32))

    def _state(self) -> Named:
        state = by_name("online", self._online.variables)
        state |= by_name("target", self._target.variables)
        for name, optimiser in self._policy_optimisers.items():
            state |= optimiser.state(f"policy_optimiser/{name}")
        return state
