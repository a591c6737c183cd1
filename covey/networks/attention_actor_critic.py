"""A team's policy with its attention critics."""

from collections.abc import Mapping

import sonnet as snt
import tensorflow as tf
import tree

from covey.networks.attention_critic import AttentionCritic
from covey.networks.layers import variables_of
from covey.networks.policies import DecentralisedPolicy

REWARD_CRITIC = "critic"


class AttentionActorCritic:
    """Creates the critics' variables.

    Attributes:
        critics: `REWARD_CRITIC`, and any that value something else, by name.
        variables: all of them.
    """

    def __init__(self, policy: DecentralisedPolicy, critics: Mapping[str, AttentionCritic]) -> None:
        self.policy, self.critics = policy, dict(critics)
        groups = policy.spec.groups
        view = tree.map_structure(tf.constant, policy.spec.blank_view(1, 1))
        actions = {name: tf.zeros([1, 1, g.size, g.action.size]) for name, g in groups.items()}
        for critic in critics.values():
            critic(policy.features(view), actions, view.present)
        self.variables = [*policy.variables, *variables_of(*critics.values())]

    def modules_trained_by(self, critic: str) -> list[snt.Module]:
        """Only the reward's critic trains the observation networks."""
        return [self.critics[critic], *(self.policy.encoders if critic == REWARD_CRITIC else ())]

    def trained_by(self, critic: str) -> list[tf.Variable]:
        found = variables_of(*self.modules_trained_by(critic))
        return [variable for variable in found if variable.trainable]
