"""The team's policy of the on-policy agents."""

import tensorflow as tf
import tree

from covey.networks import actions
from covey.networks.actors import Actor, ActorDesign, Kept, Seen, Thoughts
from covey.networks.custom import NetworkFactory
from covey.networks.policies import Policy
from covey.specs import TeamSpec
from covey.types import ByGroup, Nest, View


class StochasticPolicy(Policy):
    """Each agent acts on its own observations. Outputs are those of `Thoughts`.

    A call leaves the greedy action in the memory as the previous one, and no labels. An executor
    that knows better overwrites them.

    Attributes:
        actors: each group's networks.
    """

    def __init__(self, spec: TeamSpec, design: ActorDesign, factory: NetworkFactory | None) -> None:
        super().__init__(spec)
        self._design = design
        self.actors = {name: Actor(name, x, design, factory) for name, x in spec.groups.items()}
        self.build()

    def initial_memory(self, batch: int) -> ByGroup:
        return self._design.blank_memory(self.spec, batch)

    def update_statistics(self, view: View) -> None:
        """Fits the normalisers to a `[batch, time, ...]` view."""
        for name, actor in self.actors.items():
            actor.normaliser.update(view.observation[name], view.present[name])

    def greedy(self, view: View, outputs: ByGroup) -> ByGroup:
        groups = self.spec.groups.items()
        return super().greedy(view, {x: outputs[x][..., : g.action.size] for x, g in groups})

    def think(self, view: View, memory: ByGroup) -> dict[str, Thoughts]:
        """Returns `[batch, 1, agent, ...]` for a `[batch, ...]` view and memory."""
        view, thoughts = tree.map_structure(lambda values: values[:, None], view), {}
        for name, actor in self.actors.items():
            kept = actor.unpacked(memory.get(name))
            action, labels = tree.map_structure(lambda x: x[:, None], kept[1:])
            thoughts[name] = actor(seen_in(view, name, action, labels, kept.cores))
        return thoughts

    def __call__(self, view: View, memory: ByGroup) -> tuple[ByGroup, ByGroup]:
        thoughts = tree.map_structure(lambda values: values[:, 0], self.think(view, memory))
        outputs, memories = {name: each.outputs for name, each in thoughts.items()}, {}
        greedy = self.greedy(view, outputs)
        for name in memory:
            actor, spec = self.actors[name], self.spec.groups[name].action
            no_labels = tree.map_structure(tf.zeros_like, actor.unpacked(memory[name]).labels)
            kept = Kept(thoughts[name].cores, actions.as_vector(spec, greedy[name]), no_labels)
            memories[name] = tf.concat([getattr(kept, key) for key in actor.memory_columns], -1)
        return outputs, memories


def seen_in(view: View, group: str, previous_action: Nest, labels: Nest, cores: Nest) -> Seen:
    """Takes a `[batch, time, ...]` view, and the other fields of `Seen`."""
    shown = view.observation[group], view.legal.get(group, ()), view.present[group]
    return Seen(*shown, view.first[group], previous_action, labels, cores)
