"""The networks of soft actor-critic: a Gaussian policy's mean, V on the same torso, and Q."""

import tensorflow as tf
import tree

from covey.networks.actor_critic import ActorCritic
from covey.networks.critics import Critic
from covey.networks.layers import AgentLinear, variables_of
from covey.networks.policies import DecentralisedPolicy
from covey.types import ByGroup, View

_LARGEST_MEAN = 4.0  # Further out, the tanh would leave no gradient to come back by.


class BoundedMeanPolicy(DecentralisedPolicy):
    """Its outputs are the means of Gaussians, before the tanh. It draws no noise itself."""

    def unroll(self, features: ByGroup, view: View, memory: ByGroup) -> tuple[ByGroup, ByGroup]:
        outputs, memory = super().unroll(features, view, memory)
        means = {name: _LARGEST_MEAN * tf.tanh(x / _LARGEST_MEAN) for name, x in outputs.items()}
        return means, memory


class SoftActorCritic(ActorCritic):
    """Adds a head for V to each group's policy. Executors and snapshots do without it.

    Attributes:
        learners: for each group, how many sets of weights it has: 1, or one for each agent.
    """

    def __init__(self, policy: BoundedMeanPolicy, critic: Critic, shared_weights: bool) -> None:
        """`critic` is scalar and decentralised."""
        super().__init__(policy, critic)
        groups = policy.spec.groups
        self.learners = {name: 1 if shared_weights else x.size for name, x in groups.items()}
        self._value_heads = {
            name: AgentLinear(1, copies, f"value_head_{name}", gain=0.1)
            for name, copies in self.learners.items()
        }
        view = tree.map_structure(tf.constant, policy.spec.blank_view(1, 1))
        self.values(policy.features(view), view)
        heads = variables_of(*self._value_heads.values())
        self.actor_variables = [*self.actor_variables, *heads]
        self.variables = [*self.variables, *heads]

    def means(self, features: ByGroup, view: View) -> ByGroup:
        """Returns `[batch, time, agent, action.size]`, for the arguments of `action_values`."""
        return self.policy.unroll(features, view, {})[0]

    def values(self, features: ByGroup, view: View) -> ByGroup:
        """Returns V, `[batch, time, agent]`, for the arguments of `action_values`."""
        return {
            name: head(self.policy.groups[name].hidden(features[name], view.present[name]))[..., 0]
            for name, head in self._value_heads.items()
        }

    def action_values(self, features: ByGroup, view: View, actions: ByGroup) -> ByGroup:
        """Returns Q, `[batch, time, agent]`.

        Args:
            features: `[batch, time, agent, feature]`.
            view: `[batch, time, ...]`.
            actions: `[batch, time, agent, action.size]`.
        """
        outputs = self.critic(self.critic.situation(features, view, {}), actions)
        return {name: output[..., 0] for name, output in outputs.items()}

    def trained_by_policy_losses(self, group: str) -> list[tf.Variable]:
        return [*self.policy.groups[group].acting_variables, *self._value_heads[group].variables]

    def trained_by_critic_loss(self, group: str) -> list[tf.Variable]:
        found = variables_of(self.critic.sets[group], self.policy.groups[group].encoder)
        return [variable for variable in found if variable.trainable]
