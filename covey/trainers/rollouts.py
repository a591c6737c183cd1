"""Cleans rollouts, and lays out what each group saw in them. Tensors are `[batch, time, ...]`."""

import tensorflow as tf
import tree

from covey.environments.signals import LABELS
from covey.losses.masks import zero_where_not
from covey.networks import actions
from covey.networks.actors import Seen, Thoughts
from covey.networks.gaussian import Gaussian, distribution
from covey.networks.stochastic_policy import StochasticPolicy, seen_in
from covey.specs import ActionSpec
from covey.trainers import batches
from covey.types import ByGroup, Nest, Rollout

REPLAYED = "replayed"  # An extra that a dataset may add: `[steps, batch, ...]` older rollouts.


def cleaned(batch: Rollout) -> Rollout:
    """Blanks padding and absent agents. Afterwards `view.present` says who took each real step."""
    view = batches.cleaned_view(batch.view, batch.valid)
    opening = {name: x[:, 0] for name, x in view.present.items()}
    extras = {
        key: batches.only(opening if key == "memory" else view.present, values)
        for key, values in batch.extras.items()
        if key != REPLAYED
    }
    return Rollout(
        view=view,
        action=batches.only(view.present, batch.action),
        reward=batches.only(view.present, batch.reward),
        discount=batches.only(view.present, batch.discount),
        last=batches.only(view.present, batch.last),
        team_discount=zero_where_not(batch.valid, batch.team_discount),
        over=batch.valid & batch.over,
        reached=batches.cleaned_view(batch.reached, batch.valid),
        valid=batch.valid,
        extras=extras,
    )


def one_later(values: tf.Tensor) -> tf.Tensor:
    """Shifts `[batch, time, ...]` so that step t holds step t + 1, and the last holds zeros."""
    return tf.concat([values[:, 1:], tf.zeros_like(values[:, :1])], axis=1)


def action_vectors(policy: StochasticPolicy, batch: Rollout) -> ByGroup:
    """Returns `[batch, time, agent, action.size]`, zero for an absent agent."""
    vectors = {
        x: actions.as_vector(g.action, batch.action[x]) for x, g in policy.spec.groups.items()
    }
    return batches.only(batch.view.present, vectors)


def seen_by(policy: StochasticPolicy, batch: Rollout) -> dict[str, Seen]:
    """Returns what each group acted on, in a clean batch."""
    seen = {}
    for name, taken in action_vectors(policy, batch).items():
        actor = policy.actors[name]
        kept = actor.unpacked(batch.extras.get("memory", {}).get(name))
        previous = labels = ()
        if tf.is_tensor(kept.previous_action):
            previous = tf.concat([kept.previous_action[:, None], taken[:, :-1]], axis=1)
        if LABELS in batch.extras:
            labels = actions.as_vector(actor.label_spec, batch.extras[LABELS][name])
            labels = zero_where_not(batch.view.present[name], labels)
        seen[name] = seen_in(batch.view, name, previous, labels, kept.cores)
    return seen


def thoughts_ahead(
    policy: StochasticPolicy, batch: Rollout, seen: dict[str, Seen], thoughts: dict[str, Thoughts]
) -> dict[str, Thoughts]:
    """Returns what each group would make of every `reached` view, going on from its `thoughts`."""
    size, time = batch.valid.shape

    def regrouped(nest: Nest, *leading: int) -> Nest:
        return tree.map_structure(lambda x: tf.reshape(x, [*leading, *x.shape[2:]]), nest)

    ahead = {}
    for name, taken in action_vectors(policy, batch).items():
        goes_on = (seen[name].present & ~batch.last[name])[..., None]
        labels = tree.map_structure(
            lambda x, on=goes_on: tf.where(on, one_later(x), 0.0), seen[name].labels
        )
        steps = regrouped(seen_in(batch.reached, name, taken, labels, ()), size * time, 1)
        found = policy.actors[name](
            steps._replace(cores=regrouped(thoughts[name].cores, size * time))
        )
        ahead[name] = regrouped(found, size, time)
    return ahead


def draw_actions(spec: ActionSpec, outputs: tf.Tensor, legal: Nest, seed: tf.Tensor) -> tf.Tensor:
    """Returns `[..., action.size]` vectors drawn from a policy, for an int64 `[2]` seed.

    `legal` is shaped like the `[..., n]` outputs, or broadcasts to them, or is `()`.
    """
    policy, shape = distribution(spec, outputs, legal), [*outputs.shape[:-1], spec.size]
    if isinstance(policy, Gaussian):
        return tf.tanh(policy.draw(tf.random.stateless_normal(shape, seed)))
    return policy.draw(actions.gumbel_noise(shape, seed))
