"""The trainer of VPG, PPO, TRPO, MAPPO and COMA. Each rule for the policy has a file of its own.

Schulman et al., "High-Dimensional Continuous Control Using Generalized Advantage Estimation";
Foerster et al., "Counterfactual Multi-Agent Policy Gradients".
"""

from collections.abc import Iterator

import tensorflow as tf
import tree

from covey.losses import advantages
from covey.losses.masks import zero_where_not
from covey.losses.returns import steps_ahead
from covey.networks import names
from covey.networks.actor_critic import ActorCritic
from covey.networks.critics.baselines import Value, features_with_memory
from covey.networks.distributions import sample_action
from covey.networks.group_policy import PolicyInputs, PolicyOutputs
from covey.trainers import lag, rollouts
from covey.trainers.base import Trainer
from covey.trainers.metrics import Metrics, per_agent
from covey.trainers.policy_gradient.auxiliaries import AUXILIARY_LOSSES, label_entropy
from covey.trainers.policy_gradient.batch import PolicyBatch
from covey.trainers.policy_gradient.config import PPOConfig
from covey.trainers.policy_gradient.critic import Arguments, CriticUpdate
from covey.trainers.policy_gradient.policy_update import PolicyUpdate, entropy_bonus
from covey.trainers.policy_gradient.ppo import PPO
from covey.trainers.policy_gradient.trpo import TRPO
from covey.trainers.policy_gradient.vpg import VPG
from covey.trainers.variables import Named, by_name
from covey.types import BEHAVIOUR, ByGroup, Rollout

_RULES: dict[str, type[PolicyUpdate]] = {"vpg": VPG, "ppo": PPO, "trpo": TRPO}
# The streams of noise that each group has.
_STREAMS = "next actions", "baseline", "next baseline", "policy order", "critic order"
_CRITIC_SETTLES = 0.25  # A share of the run.


class PolicyGradientTrainer(Trainer):
    """One update is a whole iteration: advantages, then each group's policy and its critic."""

    def __init__(
        self, networks: ActorCritic[Value], config: PPOConfig, dataset: Iterator[Rollout], seed: int
    ) -> None:
        """`networks` has a critic for each group."""
        super().__init__(networks.policy, dataset, seed)
        self._networks, self._config = networks, config
        self._policies, self._critics = {}, {}
        for name, policy in networks.policy.groups.items():
            auxiliary = AUXILIARY_LOSSES[config.auxiliary](policy, config)
            self._policies[name] = _RULES[config.policy_update](policy, config, auxiliary)
            self._critics[name] = CriticUpdate(name, networks.critics[name], policy, config)

    def step(self) -> None:
        batches, lags = lag.without_stale(next(self._batches), self.updates, self._config.max_lag)
        self.learn_from(batches)
        self._add_metrics(lags)

    def _update(self, batch: Rollout, progress: tf.Tensor) -> Metrics:
        networks, replayed = self._networks, self._replayed(batch)
        batch = rollouts.cleaned(batch)
        inputs = rollouts.policy_inputs(networks.policy, batch)
        old, taken = networks.policy.evaluate(inputs), rollouts.action_vectors(self._spec, batch)
        now = networks.critic_inputs(batch.view, features_with_memory(old)), taken
        returns, advantage = self._estimates(batch, inputs, old, now, progress)

        factor = self._config.rate_factor(progress)
        metrics: Metrics = {}
        for name, behaviour in batch.extras[BEHAVIOUR].items():
            action = taken[name]
            if box := self._spec.groups[name].action.box:
                action = tf.concat([behaviour.unsquashed_action, action[..., box.size :]], axis=-1)
            own = PolicyBatch(inputs[name], action, behaviour.log_prob, advantage[name])
            seeds = self._seed_of(name, "policy order"), self._seed_of(name, "critic order")
            found = self._policies[name].learn(own, old[name], replayed.get(name), seeds[0], factor)
            found |= self._critics[name].learn(now, returns[name], seeds[1], factor)
            found["mean_target"] = per_agent(returns[name], inputs[name].present)
            metrics |= {f"{metric}/{name}": values for metric, values in found.items()}

        # Last, since π_old must scale its observations as it did when it acted.
        networks.update_statistics(batch.view)
        self._updates.assign_add(1)
        return metrics

    def _estimates(
        self,
        batch: Rollout,
        inputs: dict[str, PolicyInputs],
        old: dict[str, PolicyOutputs],
        now: Arguments,
        progress: tf.Tensor,
    ) -> tuple[ByGroup, ByGroup]:
        """Returns λ-returns and GAE's advantages, `[batch, time, agent]`, at a scalar progress."""
        config, policy, reached = self._config, self._networks.policy, batch.reached
        ahead = rollouts.next_outputs(policy, batch, inputs, old)
        policies = policy.distributions(reached, {name: x.raw for name, x in ahead.items()})
        actions = {
            k: sample_action(x, self._seed_of(k, "next actions")) for k, x in policies.items()
        }
        later = self._networks.critic_inputs(reached, features_with_memory(ahead)), actions

        # An untrained critic's bootstrap would hide late rewards while the policy still explores.
        td_lambda = 1 - (1 - config.td_lambda) * tf.minimum(progress / _CRITIC_SETTLES, 1.0)
        returns, found = {}, {}
        for name, critic in self._critics.items():
            own, present = inputs[name], inputs[name].present
            seeds = self._seed_of(name, "baseline"), self._seed_of(name, "next baseline")
            baseline = critic.baseline(now, old[name].raw, own.legal, seeds[0])
            steps = (
                batch.reward[name] + self._bonus(name, batch, own, old[name], ahead[name]),
                config.discount * batch.discount[name],
                critic.baseline(later, ahead[name].raw, reached.legal.get(name, ()), seeds[1]),
                steps_ahead(present) & ~batch.last[name],
            )
            returns[name] = advantages.lambda_returns(*steps, mix=td_lambda)
            if config.advantage == "critic":
                outcome = critic.value(now)
            else:
                outcome = advantages.lambda_returns(*steps, mix=config.gae_lambda)

            found[name] = zero_where_not(present, outcome - baseline)
            if config.centre_advantages:
                found[name] = advantages.centred(found[name], present)
            if config.shift_advantages:
                found[name] = advantages.shifted(found[name], present)
        return returns, found

    def _bonus(
        self,
        group: str,
        batch: Rollout,
        inputs: PolicyInputs,
        old: PolicyOutputs,
        ahead: PolicyOutputs,
    ) -> tf.Tensor:
        """Returns what entropies add to the `[batch, time, agent]` reward."""
        config = self._config
        policy = self._networks.policy.groups[group].distribution(old.raw, inputs.legal)
        bonus = tf.zeros_like(batch.reward[group]) + entropy_bonus(policy, config, "max")
        if config.label_entropy_bonus:
            classes = [*config.classes.values()]
            before, after = (label_entropy(classes, x.label_logits) for x in (old, ahead))
            # An agent that has terminated sees nothing more, and so learns nothing more.
            bonus += config.label_entropy_bonus * (before - after) * batch.discount[group]
        return zero_where_not(inputs.present, bonus)

    def _replayed(self, batch: Rollout) -> dict[str, PolicyInputs]:
        """Returns `[steps, batch, ...]` for each group, or nothing without a replay."""
        if (older := batch.extras.get(rollouts.REPLAYED)) is None:
            return {}
        leading = older.valid.shape[:2]
        rows = tree.map_structure(lambda x: tf.reshape(x, [-1, *x.shape[2:]]), older)
        inputs = rollouts.policy_inputs(self._networks.policy, rollouts.cleaned(rows))
        return tree.map_structure(lambda x: tf.reshape(x, [*leading, *x.shape[1:]]), inputs)

    def _seed_of(self, group: str, stream: str) -> tf.Tensor:
        index = list(self._spec.groups).index(group)
        return self._noise_seed(index * len(_STREAMS) + _STREAMS.index(stream))

    def _state(self) -> Named:
        state = by_name(names.ONLINE, self._networks.variables)
        for name in self._spec.groups:
            state |= self._policies[name].state(name) | self._critics[name].state()
        return state
