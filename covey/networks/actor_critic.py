"""A team's policy with its critics."""

import tensorflow as tf
import tree

from covey.networks.critics import Critic
from covey.networks.layers import variables_of
from covey.networks.policies import DecentralisedPolicy
from covey.types import View


class ActorCritic:
    """Creates the critic's variables, and sorts all variables by the loss that they follow.

    Attributes:
        variables: all of them.
        critic_variables: the critics' and the observation networks'.
        actor_variables: the rest.
    """

    def __init__(self, policy: DecentralisedPolicy, critic: Critic) -> None:
        self.policy = policy
        self.critic = critic
        spec = policy.spec
        blank = spec.blank_view(1, 1), policy.initial_memory(1)
        view, memory = tree.map_structure(tf.constant, blank)
        vectors = {name: tf.zeros([1, 1, g.size, g.action.size]) for name, g in spec.groups.items()}
        critic(critic.situation(policy.features(view), view, memory), vectors)

        encoders = variables_of(*policy.encoders)
        self.critic_variables = [*critic.variables, *encoders]
        encoding = {id(variable) for variable in encoders}
        self.actor_variables = [v for v in policy.variables if id(v) not in encoding]
        self.variables = self.actor_variables + self.critic_variables

    def update_statistics(self, view: View) -> None:
        """Fits the normalisers to a `[batch, time, ...]` view."""
        self.policy.update_statistics(view)
        self.critic.update_statistics(view)
