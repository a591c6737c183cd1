"""A team's policy with its critics."""

from collections.abc import Mapping
from typing import Generic, TypeVar

import tensorflow as tf
import tree

from covey.networks.actions import as_vectors
from covey.networks.critics.base import Critic, CriticInputs, anybody, clock_of, with_clock
from covey.networks.layers import variables_of
from covey.networks.normalisers import Normaliser
from covey.networks.policy import DecentralisedPolicy
from covey.types import ByGroup, View

C = TypeVar("C", bound=Critic)


class ActorCritic(Generic[C]):
    """Creates the critics' variables.

    Attributes:
        critics: by name.
        critic: the first of them, which prepares the inputs of all.
        state_normaliser: scales the global state, if views carry one.
        variables: all of them.
    """

    def __init__(
        self,
        policy: DecentralisedPolicy,
        critics: Mapping[str, C],
        standardise: bool,
        timed: bool = False,
        clean: bool = False,
    ) -> None:
        """`standardise` says whether the state is scaled by its running statistics.

        `timed` critics read the `time_left` of views. `clean` ones take the observations of a
        team of one group from the state.
        """
        self._timed, self._clean = timed, clean
        self.policy, self.critics, spec = policy, dict(critics), policy.spec
        self.critic = next(iter(critics.values()))
        self.state_normaliser = (
            Normaliser(spec.state, standardise, "state_normaliser") if spec.state else None
        )
        self.build(*critics.values())
        self.variables = variables_of(policy, self.state_normaliser, *critics.values())

    def build(self, *critics: Critic) -> None:
        """Creates the variables of critics that read what its own do."""
        policy, spec = self.policy, self.policy.spec
        blank = spec.blank_view(1, 1), spec.blank_actions(1, 1), policy.initial_memory(1)
        view, actions, memory = tree.map_structure(tf.constant, blank)
        view = view._replace(time_left=tf.zeros([1, 1]) if self._timed else ())
        inputs = self.critic_inputs(view, policy.features(view), memory)
        for critic in critics:
            critic.build(policy, view, inputs, as_vectors(spec, actions))

    def update_statistics(self, view: View) -> None:
        """Fits the normalisers to a `[batch, time, ...]` view."""
        self.policy.update_statistics(view)
        if self.state_normaliser:
            self.state_normaliser.update(view.state, anybody(view.present))

    def critic_inputs(
        self, view: View, features: ByGroup, policy_memory: ByGroup | None = None
    ) -> CriticInputs:
        """Takes a `[batch, time, ...]` view, its features, and the memory from before it."""
        state = ()
        if self.state_normaliser:
            state = self.state_normaliser(view.state, anybody(view.present))[:, :, None]
        if self._clean:
            ((name, faulty),) = view.observation.items()
            observation = {name: tf.reshape(view.state, [-1, *faulty.shape[1:]])}
            features = self.policy.features(view._replace(observation=observation))
        inputs = CriticInputs(features, dict(view.present), state)
        inputs = self.critic.prepared(inputs, view, policy_memory or {})
        if not self._timed:
            return inputs
        clock = clock_of(view)
        features = {name: with_clock(x, clock) for name, x in inputs.features.items()}
        return inputs._replace(features=features, clock=clock)
