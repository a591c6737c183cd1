"""The networks that each on-policy trainer is given, with their variables made."""

from collections.abc import Mapping

import sonnet as snt
import tensorflow as tf
import tree

from covey.networks.baselines import Situation, Value
from covey.networks.layers import flatten, variables_of
from covey.networks.multi_head import anyone_present
from covey.networks.normalisers import Normaliser
from covey.networks.stochastic_policy import StochasticPolicy
from covey.types import ByGroup, Nest, View


class _WithState:
    """A policy, and the statistics of the global state if views carry one."""

    def __init__(self, policy: StochasticPolicy, standardise: bool) -> None:
        self.policy, state = policy, policy.spec.state
        self._normaliser = Normaliser(state, standardise, "state_normaliser") if state else None

    def scaled_state(self, view: View) -> Nest:
        """Returns `[batch, time, 1, ...]` for a `[batch, time, ...]` view, or `()`."""
        if not self._normaliser:
            return ()
        return self._normaliser(view.state, anyone_present(view))[:, :, None]

    def update_statistics(self, view: View) -> None:
        """Fits the normalisers to a `[batch, time, ...]` view."""
        self.policy.update_statistics(view)
        if self._normaliser:
            self._normaliser.update(view.state, anyone_present(view))


class ActorsAndBaselines(_WithState):
    """A policy, and a critic for each group.

    Attributes:
        variables: of them all.
    """

    def __init__(
        self, policy: StochasticPolicy, critics: Mapping[str, Value], standardise: bool
    ) -> None:
        super().__init__(policy, standardise)
        self.critics, spec = critics, policy.spec
        view, memory = tree.map_structure(
            tf.constant, (spec.blank_view(1), policy.initial_memory(1))
        )
        thoughts = policy.think(view, memory)
        action = {x: tf.zeros([1, 1, g.size, g.action.size]) for x, g in spec.groups.items()}
        situation = self.situation(tree.map_structure(lambda x: x[:, None], view), thoughts, action)
        for critic in critics.values():
            critic(situation)
        self.variables = [*policy.variables, *variables_of(self._normaliser, *critics.values())]

    def situation(self, view: View, thoughts: ByGroup, action: ByGroup) -> Situation:
        """Takes a view, each group's `Thoughts` and action vectors, all `[batch, time, ...]`."""
        knowledge = {
            name: tf.concat(tree.flatten((x.features, x.cores)), axis=-1)
            for name, x in thoughts.items()
        }
        state = tree.map_structure(flatten, self.scaled_state(view))
        return Situation(knowledge, action, view.present, state)


class ActorsAndMixer(_WithState):
    """A policy, the team's critic and that critic's target.

    Attributes:
        variables: of all but the target.
    """

    def __init__(
        self, policy: StochasticPolicy, critic: snt.Module, target: snt.Module, standardise: bool
    ) -> None:
        super().__init__(policy, standardise)
        self.critic, self.target, spec = critic, target, policy.spec
        state = self.scaled_state(tree.map_structure(tf.constant, spec.blank_view(1, 1)))
        size = sum(group.size * group.action.size for group in spec.groups.values())
        for each in (critic, target):
            each(state, tf.zeros([1, 1, 1, size]))
        self.variables = [*policy.variables, *variables_of(self._normaliser, critic)]
