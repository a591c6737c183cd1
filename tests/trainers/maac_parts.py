"""A small team, its transitions and its trainers, for the tests of the MAAC family."""

import functools

import numpy as np
import tree

from covey.agents import maac, maac_medium, macaac, multi_explore
from covey.environments.signals import CELLS, COSTS
from covey.executors.maac.filtering import FILTERED, UNFILTERED
from covey.specs import ArraySpec, DiscreteAction, GroupSpec, TeamSpec
from covey.trainers import replicas
from covey.types import ENTROPY
from tests.trainers import eager
from tests.trainers.refer_in_numpy import under

BATCH, N_STEP, GAMMA, PROGRESS = 16, 3, 0.8, 0.4
SPEC = TeamSpec(
    {
        "scouts": GroupSpec(("a", "b", "c"), ArraySpec((2,)), DiscreteAction((), (3,), (0,), True)),
        "tower": GroupSpec(("t",), ArraySpec((3,)), DiscreteAction((2,), (2, 2), (0, 0))),
    },
    state=ArraySpec((2,)),
)

# The rates and the small terms are large here, so that a mistake in any of them shows.
_COMMON = {
    "discount": GAMMA,
    "n_step": N_STEP,
    "replicas": 1,
    "standardise_observations": True,
    "policy_layers": (4,),
    "critic_layers": (5,),
    "shared_weights": True,
    "agent_identity": True,
    "entropy_weight": 0.3,
    "policy_gradient": "expected",
    "logit_penalty": 0.05,
    "policy_learning_rate": 0.02,
    "critic_learning_rate": 0.1,
    "learning_rate_decay": 0.5,
    "policy_max_gradient_norm": 0.05,
    "critic_max_gradient_norm": 0.2,
    "critic_l2": 0.01,
    "target_update_rate": 0.25,
    "target_update_period": 1,
}
_ATTENTION = _COMMON | {
    "initial_discount": 0.6,
    "attention_width": 6,
    "attention_heads": 2,
    "attention": "learned",
    "own_action": "input",
    "score_penalty": 0.05,
    "standardise_rewards": True,
}
_SETTINGS = {
    maac: _ATTENTION,
    maac_medium: _ATTENTION
    | {
        "medium": "attention",
        "medium_l2": 0.02,
        "clean_critic": False,
        "fault_filter": True,
        "filter_tolerance": 1.0,
        "filter_learning_rate": 0.03,
        "filter_warm_up": 5,
    },
    macaac: _ATTENTION
    | {
        "limits": {"noise": 6.0, "bumps": 2.0},
        "cost_estimate": "episodes",
        "cost_window": 4,
        "multiplier_rate": 0.01,
        "largest_initial_multiplier": 2.0,
    },
    multi_explore: _COMMON
    | {
        "shared_weights": False,
        "head_width": 3,
        "shrink_rewards": True,
        "state_layers": (4,),
        "critic_layers": (3,),
        "kinds": ("minimum", "leader-follower"),
        "extrinsic_head": True,
        "intrinsic_weight": 0.4,
        "intrinsic_discount": 0.6,
        "novelty_power": 0.7,
        "cell_function": "",
        "cell_table_size": 7,
        "selector": "learned",
        "selector_episodes": 2,
        "selector_steps": 10,
        "selector_learning_rate": 0.04,
        "selector_entropy_weight": 0.2,
        "selector_l2": 1e-3,
    },
}


def builder_of(agent, network_factory=None, **changes):
    config = agent.Config(**_SETTINGS[agent] | changes)
    return agent.Builder(config, network_factory=network_factory)


class Learner:
    """A trainer with seeded weights, unlike its targets'.

    Attributes:
        initial: the checkpoint of the trainer as it was made.
        start: the checkpoint from which every update starts.
        noise: the last update's Gumbel samples by group, for the view and for the next view.
    """

    def __init__(self, agent, **changes):
        self.builder = builder_of(agent, **changes)
        self.config = self.builder.config
        with replicas.scope(self.config.replicas):
            self.trainer = self.builder.make_trainer(SPEC, iter(()), seed=7)
        self._prepare, self.trainer._prepare = self.trainer._prepare, self._prepare_and_keep_noise
        self.initial, rng = self.trainer.save(), np.random.default_rng(0)
        self.start = {name: x.copy() for name, x in self.initial.items()}
        for name, array in sorted(self.start.items()):
            if name.startswith(("online", "target")) and name.endswith(("/w", "/b")):
                self.start[name] = rng.normal(0, 0.5, array.shape).astype(np.float32)
        if "curiosity/visits" in self.start:
            self.start["curiosity/visits"][1:] = rng.integers(0, 30, (7, SPEC.num_agents))
            spreads = self.start["curiosity/squared_gaps"]
            spreads[:] = rng.uniform(0.02, 0.2, spreads.shape)

    def restarted(self, changes=None):
        """Returns the trainer, at `start` but for `changes`."""
        self.trainer.restore(self.start | (changes or {}))
        return self.trainer

    def update(self, batch, changes=None):
        """Returns the metrics and the checkpoint after an update."""
        trainer = self.restarted(changes)
        if CELLS in batch.extras:
            batch = trainer._exploration.with_intrinsic_rewards(batch)
        return eager.update(trainer, batch, PROGRESS), trainer.save()

    @functools.cached_property
    def usual_update(self):
        """The result of `update` on spoiled `transitions`, and its noise."""
        return *self.update(spoiled(transitions(self))), self.noise

    def _prepare_and_keep_noise(self, batch):
        rows = self._prepare(batch)
        self.noise = tree.map_structure(np.array, (rows.noise, rows.next_noise))
        return rows


learner_of = functools.cache(Learner)


def transitions(learner):
    """Returns rows of 1 to 3 steps, in which agents are absent, arrive, end and are alone.

    Row 5 is padding, and rows 2 and 9 are from before any fault filter was ready. The slots of
    absent agents hold numbers like the others'.
    """
    rng = np.random.default_rng(1)
    blank = learner.builder.blank_row(SPEC)
    batch = tree.map_structure(lambda x: np.repeat(x, BATCH, axis=0), blank)
    steps, view = 1 + np.arange(BATCH) % N_STEP, batch.view
    batch.valid[:] = np.arange(BATCH)[:, None] != 5
    view.state[:] = rng.normal(-3, 2, view.state.shape)
    for name, group in SPEC.groups.items():
        view.observation[name][:] = rng.normal(5, 3, view.observation[name].shape)
        view.present[name][:] = True
        batch.action[name][:] = rng.integers(0, group.action.choices, batch.action[name].shape)
        batch.reward[name][:] = rng.normal(-1, 2, batch.reward[name].shape)
        batch.discount[name][:] = GAMMA ** (steps[:, None, None] - 1)

    legal, scouts, tower = view.legal["scouts"], view.present["scouts"], view.present["tower"]
    legal[:] = rng.random(legal.shape) < 0.6
    np.put_along_axis(legal[:, :1], batch.action["scouts"], True, axis=-1)
    legal[:, 1, :, 1] |= ~legal[:, 1].any(axis=-1)
    scouts[:4, :, 1] = False  # All in one replica's half.
    scouts[0, :, 2] = tower[0] = False
    scouts[6, 0, 2], view.first["scouts"][6, 1, 2] = False, True
    scouts[-3:, 1, 0] = batch.discount["scouts"][-3:, 0, 0] = 0
    tower[-1, 1] = batch.discount["tower"][-1] = 0
    _fill_extras(batch.extras, np.arange(N_STEP) < steps[:, None, None, None], rng)
    return batch


def _fill_extras(extras, real_steps, rng):
    """`real_steps` is bool `[batch, 1, 1, n_step]`."""
    team_costs = rng.exponential(1, (BATCH, 1, 1, 2, N_STEP))
    for name in SPEC.groups:
        if COSTS in extras:
            extras[COSTS][name][..., :-1, :] = team_costs * real_steps[..., None, :]
            extras[COSTS][name][..., -1, :] = real_steps
        if CELLS in extras:
            cells = rng.choice([-1, *range(1, 8)], extras[CELLS][name].shape)
            extras[CELLS][name][:] = cells * real_steps
        if FILTERED in extras:
            extras[UNFILTERED][name][:] = rng.normal(2, 4, extras[UNFILTERED][name].shape)
            extras[FILTERED][name][:] = True
            extras[FILTERED][name][[2, 9]] = False
    for entropy in extras[ENTROPY].values():
        entropy[:] = rng.exponential(1, entropy.shape) * (real_steps if CELLS in extras else 1)


def spoiled(batch):
    """Returns a copy with NaN, or else other values, in padding and the slots of absent agents."""

    def spoil(array, where):
        array[where] = np.nan if array.dtype.kind == "f" else array[where] == 0

    batch = tree.map_structure(np.copy, batch)
    view = batch.view
    for name, present in view.present.items():
        absent = ~present | ~batch.valid[..., None]
        for field in (view.observation, view.legal, view.first):
            if name in field:
                spoil(field[name], absent)
        for field in (batch.action, batch.reward, batch.discount, *batch.extras.values()):
            spoil(field[name], absent[:, :1])
    spoil(view.state, ~batch.valid[:, 0])
    return batch


def assert_same(found, expected, tolerance=1e-5):
    assert found.keys() == expected.keys()
    for name in expected:
        close = np.allclose(found[name], expected[name], 10 * tolerance, tolerance)
        assert close, f"{name} is {found[name]}, and not {expected[name]}"


def assert_as_in_numpy(reference, learner, batch=None, changes=None):
    """Compares an update with `reference`'s, and returns its metrics and checkpoint.

    The trainer gets the batch spoiled, and the reference gets it as it is.
    """
    config, start = learner.config, learner.start | (changes or {})
    batch, usual = batch or transitions(learner), not (batch or changes)
    if usual:
        metrics, state, noise = learner.usual_update
    else:
        (metrics, state), noise = learner.update(spoiled(batch), changes), learner.noise
    expected, gradients = reference(start, state, batch, noise, config)
    assert_same({name: metrics[name] for name in expected}, expected)

    steps = {name: x for name, x in state.items() if name.endswith("/step")}
    assert steps == {f"{optimiser}/step": 1 for optimiser in gradients}
    for optimiser, wanted in gradients.items():
        moments = under(f"{optimiser}/m/", state)
        assert_same({name: 10 * x for name, x in moments.items()}, wanted, tolerance=3e-6)
        role = optimiser.split("_")[0].replace("penalty", "critic")
        rate = getattr(config, f"{role}_learning_rate")
        rate *= 1 - config.learning_rate_decay * PROGRESS
        for name, gradient in wanted.items():
            # Adam's first step is the learning rate, against the gradient's sign.
            step = state[f"online/{name}"] - start[f"online/{name}"]
            clear = np.abs(gradient) > 1e-5
            np.testing.assert_allclose(step[clear], -rate * np.sign(gradient[clear]), 1e-2)
    _assert_targets_follow(start, state, config)
    return metrics, state


def _assert_targets_follow(start, end, config):
    """Weights move towards the updated ones, and statistics are copied. Filters have no target."""
    rate = 0 if end["updates"] % config.target_update_period else config.target_update_rate
    for name, online in under("online/", end).items():
        if "filter" not in name:
            share = rate if name.endswith(("/w", "/b")) else 1
            expected = (1 - share) * start[f"target/{name}"] + share * online
            assert np.allclose(end[f"target/{name}"], expected, atol=1e-6), name
