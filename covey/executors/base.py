"""What every executor shares: acting, recording, and fetching weights."""

import abc
import collections
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from acme import core
from acme.tf import variable_utils

from covey.environments.signals import COSTS
from covey.executors.costs import CostCounter
from covey.executors.runner import Decision, PolicyRunner
from covey.executors.sampling import one_hot
from covey.networks.policy import Policy
from covey.replay.adders import Adder, make_record
from covey.specs import split_action
from covey.types import MEMORY, ByGroup, Nest, Step, View


class Executor(core.Actor):
    """Acts for a whole team in many copies of an environment. Arrays are `[batch, agent, ...]`.

    Attributes:
        adder: takes the experience.
        policy_version: how many updates the trainer had made when it gave the current weights.
        began_trained: whether the run started from another's weights. The launcher sets it.
        statistics: lists, by key, for the trainer's `record`. They must fit in JSON.
    """

    def __init__(
        self,
        policy: Policy,
        adder: Adder,
        variable_source: core.VariableSource,
        num_copies: int,
        rng: np.random.Generator,
    ) -> None:
        self.adder = adder
        self.policy_version = 0
        self.began_trained = False
        self.statistics: dict[str, list[Any]] = collections.defaultdict(list)
        self._spec = policy.spec
        self._num_copies, self._rng = num_copies, rng
        self._columns = {x: policy.memory_layout.columns(g) for x, g in self._spec.groups.items()}
        self._runner = PolicyRunner(policy, num_copies)
        self._counter = tf.Variable(0, dtype=tf.int64, trainable=False)
        # Acme's client flattens these in the order of their names, and asks in the order given.
        self._fetched = {"counters": [self._counter], "policy": list(policy.variables)}
        self._client = variable_utils.VariableClient(variable_source, self._fetched)
        self._extras: dict[str, Nest] = {}
        self._costs: CostCounter | None = None

    @property
    def _trained(self) -> bool:
        """Before it is, a policy has no statistics to scale its observations by."""
        return self.began_trained or self.policy_version > 0

    @abc.abstractmethod
    def _explore(self, view: View, decision: Decision) -> tuple[ByGroup, dict[str, Nest]]:
        """Returns the actions to take, and `[batch, ...]` arrays to store beside them."""

    def count_costs(self, names: Collection[str]) -> "Executor":
        """Makes it store these costs, if any, with each step. Returns itself."""
        self._costs = CostCounter(self._spec, names, self._num_copies) if names else None
        return self

    def observe_first(self, timestep: View) -> None:
        self._view = timestep

    def select_action(self, observation: View) -> ByGroup:
        decision = self._decide(observation)
        actions, self._extras = self._explore(observation, decision)
        if decision.memory:
            self._extras[MEMORY] = decision.memory
            self._remember(actions, observation)
        return actions

    def observe(self, action: ByGroup, next_timestep: Step) -> None:
        if self._costs:
            self._extras[COSTS] = self._costs.add(next_timestep, self.statistics)
        self.adder.add(make_record(self._view, action, next_timestep, self._extras))
        self._view = next_timestep.view

    def update(self, wait: bool = True) -> None:
        """Fetches the latest weights. It always waits: a copy from another thread could tear."""
        self._client.update_and_wait()
        self.policy_version = int(self._counter.numpy())

    def state(self) -> dict[str, float]:
        """Returns the numbers that exploration has adapted. They are logged and checkpointed."""
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Takes an earlier result of `state`, or an empty one."""

    def _decide(self, view: View) -> Decision:
        """Runs the policy on a `[batch, ...]` view."""
        return self._runner(view)

    def _remember(self, actions: ByGroup, view: View) -> None:
        """Puts the `[batch, agent, n]` actions in the memory, if the policy reads them there."""
        for name, group in self._spec.groups.items():
            if columns := self._columns[name].previous_action:
                action, chosen = split_action(group.action, actions[name])
                if discrete := group.action.discrete:
                    action = np.concatenate([action, one_hot(chosen, discrete.choices)], axis=-1)
                moved = view.present[name][..., None] | (not group.turns)
                np.copyto(self._runner.memory[name][..., columns], action, where=moved)
