"""Small DPG and SAC trainers with random weights, and random batches for them."""

import dataclasses

import numpy as np
import tensorflow as tf
import tree

from covey.agents import mad4pg
from covey.specs import ArraySpec, BoxAction, DiscreteAction, GroupSpec, TeamSpec
from covey.trainers import metrics, replicas
from covey.trainers.action_value.batch import prepared
from tests.trainers import eager

BATCH = 6
GAMMA = 0.8
BOX = BoxAction((2,), (-1.0, -1.0), (1.0, 1.0))
TEAM = TeamSpec(
    {
        "pair": GroupSpec(("a", "b"), ArraySpec((3,)), BOX),
        "solo": GroupSpec(("c",), ArraySpec((4,)), DiscreteAction((), (3,), (0,), masked=True)),
    },
    state=ArraySpec((5,)),
)
TRIO = TeamSpec({"trio": GroupSpec(("a", "b", "c"), ArraySpec((3,)), BOX)}, state=ArraySpec((5,)))
TWINS = TeamSpec({ids: GroupSpec(tuple(ids), ArraySpec((3,)), BOX) for ids in ("abc", "def")})
SMALL = {
    "critic": "team",
    "discount": GAMMA,
    "n_step": 2,
    "atoms": 1,
    "policy_layers": (8,),
    "critic_layers": (8,),
    "critic_body": "mlp",
    "learning_rate_decay": 1.0,
    "graph_identity": False,
    "output_penalty": 3e-4,
    "output_slack": 0.0,
    "mean_penalty": 0.0,
    "target_update_rate": 0.01,
    "memory_size": 4,
    "sequence_length": 4,
}


def small_config(agent, changes):
    known = {field.name for field in dataclasses.fields(agent.Config)}
    return agent.Config(**{name: x for name, x in SMALL.items() if name in known} | changes)


class Learner:
    """Runs a trainer's updates without compiling them. Its target differs from its online twin."""

    def __init__(self, spec=TEAM, network_factory=None, agent=mad4pg, parts=None, **changes):
        """`parts` are further arguments of the `agent`'s builder."""
        self.spec, self.config = spec, small_config(agent, changes)
        self.builder = agent.Builder(self.config, network_factory=network_factory, **parts or {})
        with replicas.scope(self.config.replicas):
            self.trainer = self.builder.make_trainer(spec, iter(()), seed=3)
        self.online, self.target = self.trainer._online, self.trainer._target
        rng, state = np.random.default_rng(0), self.trainer.save()
        for name, array in sorted(state.items()):
            if name.startswith(("online", "target")) and name.endswith(("/w", "/b", "embeddings")):
                state[name] = rng.normal(0, 0.4, array.shape).astype(np.float32)
        self.trainer.restore(state)
        self.start = state

    def batch(self, seed=0):
        """Has terminations and illegal choices. Sequences have every length."""
        rng = np.random.default_rng(seed)

        def filled(blank):
            shape = (BATCH, *blank.shape[1:])
            if blank.dtype == np.float32:
                return rng.uniform(-1, 1, shape).astype(np.float32)
            return np.ones(shape, bool) if blank.dtype == bool else rng.integers(0, 3, shape, "i")

        batch = tree.map_structure(filled, self.builder.blank_row(self.spec))
        time = batch.valid.shape[1]
        lengths = time - np.arange(BATCH) % time
        batch.valid[:] = np.arange(time) < lengths[:, None]
        for discount in (*batch.discount.values(), batch.team_discount):
            discount[:] = 1
            discount[[1, 4], lengths[[1, 4]] - 1] = 0
        for first in batch.view.first.values():
            first[:] = False
            first[::2, 0] = True
        for legal in batch.view.legal.values():
            legal[::2, :, :, 1] = False
        return batch

    def prepared(self, batch):
        """Returns what the losses read, without fitting any statistics to it."""
        tensors = tree.map_structure(tf.constant, batch)
        return prepared(tensors, self.spec, self.config, self.trainer._noise_seed)

    def findings(self, batch, **replaced):
        """Returns the metrics and the critic's and policies' gradients, and changes nothing.

        `replaced` are fields of the prepared batch, such as its noise.
        """
        rows = self.prepared(batch)._replace(**tree.map_structure(tf.constant, replaced))
        gradients, totals, *_ = self.trainer._forward(rows)
        gradients, totals = tree.map_structure(np.array, (gradients, totals))
        return metrics.as_row(totals, self.spec), *gradients

    def update(self, batch, progress=0.0):
        """Returns the metrics of a whole update."""
        return eager.update(self.trainer, batch, progress)

    def constant(self, layer, outputs):
        """Makes a linear layer, such as "online/critic/group_team/head", ignore its inputs."""
        self.assign({f"{layer}/w": 0.0, f"{layer}/b": outputs})

    def assign(self, values):
        """Sets variables by their names in a checkpoint. Values are broadcast."""
        state = self.trainer.save()
        for name, value in values.items():
            state[name] = np.broadcast_to(value, state[name].shape).astype(state[name].dtype)
        self.trainer.restore(state)

    def policy_gradient(self, gradients, group):
        """Picks that of a group's output biases from the policies' `findings`."""
        variables = self.trainer._policy_optimisers[group].variables
        pairs = zip(variables, gradients[group], strict=True)
        (found,) = (x for variable, x in pairs if variable.name.endswith("head/b:0"))
        return found

    def weights(self, prefix):
        """Returns the weights whose names start so, as one vector."""
        state = sorted(self.trainer.save().items())
        chosen = [x for k, x in state if k.startswith(prefix) and k.endswith(("/w", "/b"))]
        return np.concatenate([array.ravel() for array in chosen])


_LEARNERS = {}


def shared_learner(spec=TEAM, agent=mad4pg, **changes):
    """Returns a `Learner` as it was when new. Building one costs more than an update does."""
    key = repr((spec, small_config(agent, changes)))
    if key not in _LEARNERS:
        _LEARNERS[key] = Learner(spec, agent=agent, **changes)
    learner = _LEARNERS[key]
    learner.trainer.restore(learner.start)
    return learner


def assert_all_close(found, expected, tolerance=1e-4):
    tree.map_structure(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance / 10),
        found,
        expected,
    )


def assert_replicas_agree(spec=TEAM, statistics=None, **settings):
    """Compares two updates by two replicas with those by one, and returns the last metrics."""
    results = []
    for count in (1, 2):
        learner = Learner(spec, replicas=count, max_gradient_norm=0.05, **settings)
        learner.trainer.record(statistics or {})
        for seed in range(2):
            batch = learner.batch(seed)
            # So the halves count unlike numbers.
            next(iter(batch.view.present.values()))[:2, :, 1] = False
            found = learner.update(batch, progress=0.01 * (1 + seed))
        results.append((found, learner.trainer.save()))
    assert_all_close(*results, tolerance=1e-3)
    return results[0][0]


def assert_blanks_are_ignored(learner):
    """Puts NaN wherever there is padding or an absent agent of the group "pair"."""
    batch = learner.batch()
    present = batch.view.present["pair"]
    present[:2, :, 1] = False
    batch.reward["pair"][:2, :, 1] = 0  # A team is paid what its absent agents are.
    expected = learner.findings(batch)
    real = np.concatenate([batch.valid[:, :1], batch.valid], axis=1)
    batch.view.observation["pair"][~(present & real[..., None])] = np.nan
    batch.view.state[~real] = np.nan
    batch.reward["pair"][~batch.valid] = np.nan
    for values in (batch.action, batch.discount, batch.extras.get("entropy", {})):
        if "pair" in values:
            values["pair"][~(present[:, :-1] & batch.valid[..., None])] = np.nan
    assert all(np.isfinite(x).all() for x in tree.flatten(expected))
    assert_all_close(learner.findings(batch), expected)
