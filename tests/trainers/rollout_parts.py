"""Small teams, their rollouts and their trainers, for the tests of the on-policy family."""

import functools
import inspect
from unittest import mock

import numpy as np
import tensorflow as tf
import tree

from covey.agents import a2c, happo, hatrpo, lica, mat, ppo
from covey.environments.signals import LABELS, NO_LABEL
from covey.executors.rollouts import blank_extras
from covey.networks.distributions import sample_action
from covey.replay.rollouts import blank_rollout
from covey.specs import ArraySpec, BoxAction, DiscreteAction, GroupSpec, MixedAction, TeamSpec
from covey.trainers import replicas
from covey.types import BEHAVIOUR
from tests.trainers import eager

BATCH, TIME, PROGRESS, DECAY = 4, 5, 0.4, 0.5
CLASSES = {"colour": 2, "shape": 3}
GROUPS = {
    "arms": GroupSpec(("l", "r"), ArraySpec((2,)), BoxAction((2,), (-1.0, -1.0), (1.0, 1.0))),
    "scouts": GroupSpec(("a", "b", "c"), ArraySpec((2,)), DiscreteAction((), (3,), (0,), True)),
    "tower": GroupSpec(("t",), ArraySpec((3,)), DiscreteAction((2,), (2, 3), (0, 0))),
}
MIXED = MixedAction(BoxAction((1,), (-1.0,), (1.0,)), DiscreteAction((), (3,), (0,), True))

_WEIGHTS = "/w", "/b", "/start", "/actors", "_norm/offset"

# The rates and the small terms are large here, so that a mistake in any of them shows.
_COMMON = {
    "discount": 0.8,
    "rollout_length": TIME,
    "rollouts": BATCH,
    "replicas": 1,
    "policy_layers": (3,),
    "recurrent": False,
    "memory_size": 2,
    "shared_weights": True,
    "agent_identity": True,
    "standardise_observations": False,
    "policy_learning_rate": 0.05,
    "critic_learning_rate": 0.1,
    "learning_rate_decay": DECAY,
    "max_gradient_norm": 0.0,
}
_SETTINGS = {
    ppo: _COMMON
    | {
        "max_lag": 0,
        "policy_update": "ppo",
        "critic": "decentralised",
        "critic_layers": (3,),
        "initial_deviation": 0.7,
        "policy_epochs": 1,
        "policy_minibatches": 1,
        "critic_epochs": 1,
        "critic_minibatches": 1,
        "clip_range": 0.2,
        "max_kl": 0.01,
        "conjugate_gradient_steps": 3,
        "damping": 0.01,
        "backtrack_ratio": 0.8,
        "backtracks": 15,
        "gae_lambda": 0.6,
        "td_lambda": 0.8,
        "centre_advantages": True,
        "shift_advantages": False,
        "advantage": "return",
        "baseline_draws": 4,
        "entropy_mode": "none",
        "entropy_weight": 0.0,
        "entropy_softplus": False,
        "entropy_stop_gradient": False,
        "auxiliary": "none",
        "labels": {},
        "label_weight": 0.7,
        "label_loss": "loss",
        "label_replay": False,
        "label_steps": 1,
        "label_entropy_bonus": 0.0,
        "classifier_layers": (2,),
        "classifier_learning_rate": 0.2,
        "classifier_gradient": True,
        "true_labels": False,
    },
    lica: _COMMON
    | {
        "critic_body": "mixing",
        "mixing_width": 3,
        "hypernetwork_width": 2,
        "td_lambda": 0.6,
        "target_update_period": 2,
        "target_update_rate": 1.0,
        "standardise_rewards": False,
        "entropy_weight": 0.3,
        "adaptive_entropy": True,
        "gumbel": False,
        "temperature": 1.0,
        "straight_through": False,
    },
}
_SETTINGS[a2c] = _SETTINGS[ppo] | {
    "policy_update": "vpg",
    "gae_lambda": 1.0,
    "td_lambda": 1.0,
    "centre_advantages": False,
    "entropy_mode": "regularized",
    "entropy_weight": 0.3,
    "n_step": 2,
    "target_update_rate": 0.25,
}
_SETTINGS[happo] = _SETTINGS[ppo] | {"shared_weights": False, "critic": "team"}
_SETTINGS[hatrpo] = _SETTINGS[happo] | {"policy_update": "trpo"}
_SETTINGS[mat] = {k: x for k, x in _SETTINGS[ppo].items() if hasattr(mat.Config(), k)} | {
    "learning_rate": 0.05,
    "entropy_weight": 0.3,
    "value_weight": 0.6,
    "attention_width": 4,
    "attention_heads": 2,
    "blocks": 1,
    "critic_state": True,
}


def team(*groups):
    return TeamSpec({name: GROUPS[name] for name in groups}, state=ArraySpec((2,)))


def builder_of(agent=ppo, **changes):
    labels = {"labels": CLASSES} if "auxiliary" in changes else {}
    return agent.Builder(agent.Config(**_SETTINGS[agent] | labels | changes))


def randomise(variables, stddev=0.6):
    """Gives seeded values to the weights, which are too near 0 at first to show mistakes."""
    rng = np.random.default_rng(0)
    for variable in variables:
        if variable.name.endswith(("/w:0", "/b:0")):
            variable.assign(rng.normal(0, stddev, variable.shape).astype(np.float32))


class Learner:
    """A trainer with seeded weights.

    Attributes:
        initial: the checkpoint of the trainer as it was made.
        start: the checkpoint from which every update starts.
        samples: each group's next actions, as the last update sampled them.
    """

    def __init__(self, *groups, agent=ppo, spec=None, factory=None, **changes):
        self.spec, self.builder = spec or team(*groups), builder_of(agent, **changes)
        self.config, self.builder.network_factory = self.builder.config, factory
        with replicas.scope(self.config.replicas):
            self.trainer = self.builder.make_trainer(self.spec, iter(()), seed=7)
        self.initial, rng = self.trainer.save(), np.random.default_rng(1)
        self.start, self.samples = dict(self.initial), []
        for name, array in sorted(self.start.items()):
            if name.startswith(("online", "target")) and name.endswith(_WEIGHTS):
                self.start[name] = rng.normal(0, 0.6, array.shape).astype(np.float32)
            elif name.endswith(("/returns/mean", "/returns/variance", "/returns/batches")):
                self.start[name] = np.float32(2 if name.endswith("variance") else 1)

    def update(self, batch, changes=None):
        """Returns the metrics and the checkpoint after an update from `start` with `changes`."""
        self.trainer.restore(self.start | (changes or {}))
        self.samples = []

        def sample_and_keep(*arguments):
            self.samples.append(sample_action(*arguments))
            return self.samples[-1]

        module = inspect.getmodule(self.trainer)
        with mock.patch.object(module, "sample_action", sample_and_keep, create=True):
            return eager.update(self.trainer, batch, PROGRESS), self.trainer.save()

    def compiled_update(self, batch, changes=None):
        """Does the same through the compiled step that a run uses."""
        self.trainer.restore(self.start | (changes or {}))
        self.trainer.progress = PROGRESS
        self.trainer.learn_from(tree.map_structure(lambda x: tf.constant(x[None]), batch))
        return self.trainer.take_metrics(), self.trainer.save()


learner_of = functools.cache(Learner)


def rollouts(learner, seed=1):
    """Returns four rollouts. The slots of absent agents hold numbers like the others'.

    In row 0 each group's first agent terminates at step 1, and is back at step 3. In row 1 the team
    terminates at step 1. In row 2 it meets a time limit at step 2. Row 3 is padded from step 3.
    """
    spec, rng = learner.spec, np.random.default_rng(seed)
    labels = len(getattr(learner.config, "labels", ()))
    extras = blank_extras(spec, TIME, labels, learner.trainer.policy.initial_memory(1))
    batch = tree.map_structure(lambda x: np.repeat(x, BATCH, 0), blank_rollout(spec, TIME, extras))
    view, reached = batch.view, batch.reached
    for array in tree.flatten((view, reached, batch.reward, batch.extras)):
        if array.dtype == np.float32:
            array[:] = rng.normal(0.3, 1, array.shape)
    batch.valid[:], batch.team_discount[:] = True, 1
    batch.valid[3, 3:], batch.team_discount[1, 1] = False, 0
    batch.over[1, 1] = batch.over[2, 2] = True
    for name, group in spec.groups.items():
        present, first, discount = view.present[name], view.first[name], batch.discount[name]
        present[:] = reached.present[name][:] = discount[:] = True
        present[0, 2, 0] = reached.present[name][0, 1, 0] = reached.present[name][1, 1] = False
        first[0, 3, 0] = reached.first[name][0, 2, 0] = first[1, 2] = first[2, 3] = True
        discount[0, 1, 0] = discount[1, 1] = 0
        batch.last[name][:] = (discount == 0) | batch.over[..., None]
        _fill_actions(batch, name, group.action, rng)
        if labels:
            shape = batch.extras[LABELS][name].shape
            batch.extras[LABELS][name][:] = rng.integers(NO_LABEL, [*CLASSES.values()], shape)
    goes_on = ~batch.over[:, :-1]
    for ahead, now in zip(tree.flatten(reached), tree.flatten(view), strict=True):
        ahead[:, :-1][goes_on] = now[:, 1:][goes_on]
    return batch


def _fill_actions(batch, name, spec, rng):
    action, (log_prob, unsquashed, *_) = batch.action[name], batch.extras[BEHAVIOUR][name]
    if spec.box:
        unsquashed *= 0.7
        action[..., : spec.box.size] = np.tanh(unsquashed)
        log_prob[:] = rng.uniform(-4, -2, log_prob.shape)
        action = action[..., spec.box.size :]
    if not (spec := spec.discrete):
        return
    action[:] = rng.integers(0, spec.choices, action.shape)
    log_prob[:] = rng.uniform(-0.5, 0.5, log_prob.shape) - np.log(spec.choices).sum()
    if spec.masked:
        legal, later = batch.view.legal[name], batch.reached.legal[name]
        legal[:], later[..., 1:] = (
            rng.random(legal.shape) < 0.7,
            rng.random(later.shape)[..., 1:] < 0.7,
        )
        np.put_along_axis(legal, action.astype(int), True, axis=-1)


def spoiled(batch, team_reward=False):
    """Returns a copy with NaN, or else other values, in padding and the slots of absent agents.

    What is paid to an absent agent stays if it counts for a `team_reward`.
    """

    def spoil(array, where):
        array[where] = np.nan if array.dtype.kind == "f" else array[where] == 0

    batch = tree.map_structure(np.copy, batch)
    for view in (batch.view, batch.reached):
        spoil(view.state, ~batch.valid)
        for name, present in view.present.items():
            fields = [view.observation, view.legal, view.first]
            if view is batch.view:
                extras = (batch.extras.get(key, {}) for key in (BEHAVIOUR, LABELS))
                fields += [batch.action, batch.discount, batch.last, *extras]
                fields += [] if team_reward else [batch.reward]
                spoil(batch.reward[name], ~batch.valid)
            for field in fields:
                for array in tree.flatten(field.get(name, ())):
                    spoil(array, ~present | ~batch.valid[..., None])
    spoil(batch.team_discount, ~batch.valid)
    return batch
