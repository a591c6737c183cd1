"""The trainer of DDPG, D4PG, TD3, their multi-agent forms, PIC and FACMAC.

Lillicrap et al., "Continuous Control with Deep Reinforcement Learning"; Barth-Maron et al.,
"Distributed Distributional Deterministic Policy Gradients"; Fujimoto et al., "Addressing Function
Approximation Error in Actor-Critic Methods"; Lowe et al., "Multi-Agent Actor-Critic for Mixed
Cooperative-Competitive Environments"; Peng et al., "FACMAC".
"""

import tensorflow as tf
import tree
from acme.tf import losses

from covey.losses import critic_heads
from covey.losses.clipping import clip
from covey.losses.masks import weighted_sum
from covey.networks.critics.nodes import TEAM
from covey.networks.distributions import relaxed_action
from covey.specs import ActionSpec
from covey.trainers.action_value.batch import PreparedBatch
from covey.trainers.action_value.trainer import ActionValueTrainer, NetworkOutputs
from covey.trainers.dpg.config import DPGConfig
from covey.trainers.dpg.penalties import penalty
from covey.trainers.metrics import Metrics, per_agent
from covey.types import ByGroup, Experience


class DPGTrainer(ActionValueTrainer[DPGConfig]):
    """Deterministic policy gradients."""

    def _bootstrap(self, batch: PreparedBatch) -> tuple[dict[str, tf.Tensor], ByGroup]:
        """Z'(o', π'(o') + noise), of whichever twin has the lower mean."""
        later = self._evaluate(self._target, batch, after=True)
        actor = later if self._config.target_policy else self._evaluate(self._online, batch, True)
        actions = {
            name: self._smoothed(self._spec.groups[name].action, x, batch.next_noise[name])
            for name, x in self._actions(actor, batch.next_noise).items()
        }
        estimates = self._estimates(self._target, later.critic_inputs, actions)
        return {name: critic_heads.lowest(each) for name, each in estimates.items()}, {}

    def _policy_loss(
        self, batch: PreparedBatch, now: NetworkOutputs, tape: tf.GradientTape
    ) -> tuple[tf.Tensor, Metrics]:
        """A loss whose gradient is -∇θ π(o) · E[∇a Z(o, a)] at a = π(o), and its metrics."""
        config, actions = self._config, self._actions(now, batch.noise)
        inputs = tree.map_structure(tf.stop_gradient, now.critic_inputs)
        z = self._online.critic(inputs, actions, self._shuffle_seed())
        # An action's gradient comes from its own critic alone, so the values can be summed.
        q = tf.add_n([tf.reduce_sum(critic_heads.mean(x)) for x in z.values()])

        total, metrics = 0.0, {}
        for name, action in actions.items():
            loss = losses.dpg(q, action, tape, config.dqda_clipping or None, clip_norm=True)
            if config.critic == TEAM:  # A mean over agents must not divide one value.
                loss *= action.shape[2]
            spec = self._spec.groups[name].action
            loss += penalty(name, spec, now.policy_outputs[name], action, batch, config)
            total += weighted_sum(loss, batch.policy_weights[name])
            metrics[f"policy_loss/{name}"] = per_agent(loss, batch.policy_weights[name] > 0)
        return total, metrics

    def _prepare(self, batch: Experience) -> PreparedBatch:
        rows = super()._prepare(batch)
        return self._with_mean_outputs(rows) if self._config.mean_penalty else rows

    def _with_mean_outputs(self, rows: PreparedBatch) -> PreparedBatch:
        """A replica sees too few rows to take the mean itself."""
        now = self._evaluate(self._online, rows, self._config.policy_on_next_observations)
        means = {}
        for name, outputs in now.policy_outputs.items():
            weights = rows.policy_weights[name][..., None]
            total, count = (tf.reduce_sum(x, axis=(0, 1)) for x in (weights * outputs, weights))
            means[name] = tf.zeros_like(outputs) + tf.math.divide_no_nan(total, count)
        return rows._replace(mean_outputs=means)

    def _actions(self, outputs: NetworkOutputs, noise: ByGroup) -> ByGroup:
        """Returns π(o), `[batch, time, agent, action.size]`. Choices take `noise` of that shape."""
        actions = {}
        for name, policy in self.policy.distributions(outputs.view, outputs.policy_outputs).items():
            discrete = self._spec.groups[name].action.discrete
            options = discrete.size if discrete and self._config.loss_noise else 0
            gumbel = noise[name][..., -options:] if options else 0.0
            actions[name] = relaxed_action(policy, gumbel, self._config.straight_through)
        return actions

    def _smoothed(self, spec: ActionSpec, action: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        """Moves the numbers of a `[..., action.size]` action, by noise of that shape."""
        config, box = self._config, spec.box
        if not (box and config.target_noise):
            return action
        numbers, choices = tf.split(action, [box.size, -1], axis=-1)
        numbers += clip(config.target_noise * noise[..., : box.size], config.target_noise_clip)
        low, high = box.limits
        numbers = tf.where(numbers < low, low, tf.where(numbers > high, high, numbers))
        return tf.concat([numbers, choices], axis=-1)
