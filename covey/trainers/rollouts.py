"""Cleans rollouts, and lays out what each group acted on. Tensors are `[batch, time, ...]`."""

import tensorflow as tf
import tree

from covey.environments.signals import LABELS
from covey.losses import returns
from covey.losses.masks import zero_where_not
from covey.networks.actions import as_vectors, one_hot
from covey.networks.group_policy import PolicyInputs, PolicyOutputs
from covey.networks.memory import Memory
from covey.networks.policy import DecentralisedPolicy
from covey.specs import TeamSpec
from covey.trainers import masking
from covey.types import MEMORY, ByGroup, Nest, Rollout

REPLAYED = "replayed"  # An extra that a dataset may add: `[steps, batch, ...]` older rollouts.


def cleaned(batch: Rollout) -> Rollout:
    """Blanks padding and absent agents. Afterwards `view.present` says who took each real step."""
    view = masking.cleaned_view(batch.view, batch.valid)
    # In a turn-based game, a player may go on in mid-row with the memory from before the row.
    opening = {
        name: x[:, 0] | tf.reduce_any(x[:, 1:] & ~x[:, :-1] & ~view.first[name][:, 1:], axis=1)
        for name, x in view.present.items()
    }
    extras = {
        key: masking.only(opening if key == MEMORY else view.present, values)
        for key, values in batch.extras.items()
        if key != REPLAYED
    }
    return masking.cleaned_steps(batch, view.present)._replace(
        view=view,
        reached=masking.cleaned_view(batch.reached, batch.valid),
        over=batch.valid & batch.over,
        extras=extras,
    )


def action_vectors(spec: TeamSpec, batch: Rollout) -> ByGroup:
    """Returns `[batch, time, agent, action.size]`, zero for an absent agent."""
    return masking.only(batch.view.present, as_vectors(spec, batch.action))


def policy_inputs(policy: DecentralisedPolicy, batch: Rollout) -> dict[str, PolicyInputs]:
    """Returns what each group acted on in a clean batch, with every step's labels."""
    memory = batch.extras.get(MEMORY, {})
    inputs = policy.inputs(batch.view, memory, action_vectors(policy.spec, batch))
    for name, group in policy.groups.items():
        if group.auxiliary:
            labels = one_hot(batch.extras[LABELS][name], group.auxiliary.classes)
            labels = zero_where_not(batch.view.present[name], labels)
            inputs[name] = inputs[name]._replace(labels=labels)
    return inputs


def next_outputs(
    policy: DecentralisedPolicy,
    batch: Rollout,
    inputs: dict[str, PolicyInputs],
    outputs: dict[str, PolicyOutputs],
) -> dict[str, PolicyOutputs]:
    """Returns what each group would give in every `reached` view, going on from its `outputs`."""
    size, time = batch.valid.shape

    def regrouped(nest: Nest, *leading: int) -> Nest:
        return tree.map_structure(lambda x: tf.reshape(x, [*leading, *x.shape[2:]]), nest)

    found = {}
    for name, taken in action_vectors(policy.spec, batch).items():
        goes_on = inputs[name].present & ~batch.last[name]
        labels = zero_where_not(
            goes_on, tree.map_structure(returns.steps_ahead, inputs[name].labels)
        )
        previous = taken if policy.memory_layout.previous_action else ()
        steps = PolicyInputs.of(batch.reached, name, Memory((), previous, labels))
        cores = regrouped(outputs[name].cores, size * time)
        steps = regrouped(steps, size * time, 1)._replace(cores=cores)
        found[name] = regrouped(policy.groups[name](steps), size, time)
    return found
