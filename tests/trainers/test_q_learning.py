"""Whole updates of the Q-learning agents."""

import contextlib
import functools
import importlib

import numpy as np
import pytest
import sonnet as snt
import tree

from covey.environments.registry import EnvironmentSource
from covey.replay.horizon import with_time_left
from covey.specs import ArraySpec, DiscreteAction, GroupSpec, TeamSpec
from covey.trainers import replicas
from covey.types import MEMORY
from tests.environments import awkward
from tests.replay.parts import saved_pieces, serving
from tests.trainers import eager
from tests.trainers.maac_parts import assert_same
from tests.trainers.q_learning_in_numpy import Update
from tests.trainers.refer_in_numpy import under
from tests.trainers.rollout_networks_in_numpy import join, one_hot
from tests.trainers.rollout_parts import DECAY, PROGRESS, team

pytestmark = pytest.mark.xdist_group("q_learning")

HORIZON, RATE = 8, 0.05
_COMMON = {
    "discount": 0.8,
    "horizon": 0,
    "td_lambda": 0.6,
    "double_q": True,
    "sequence_length": 4,
    "policy_layers": (4,),
    "dueling": True,
    "policy_layer_norm": True,
    "shared_weights": True,
    "agent_identity": True,
    "previous_action": False,
    "memory_size": 2,
    "standardise_observations": False,
    "standardise_rewards": False,
    "learning_rate": RATE,
    "learning_rate_decay": DECAY,
    "max_gradient_norm": 0.0,
    "target_update_rate": 0.25,
    "target_update_period": 1,
    "initial_epsilon": 1.0,
    "exploration_steps": 100,
}
_QMIX = {"mixing_width": 3, "hypernetwork_width": 4}
_OWN = {
    "iql": {},
    "vdn": {},
    "qmix": _QMIX,
    "wqmix": _QMIX | {"critic_layers": (4, 3), "overestimate_weight": 0.3},
    "qplex": {"hypernetwork_width": 4, "advantage_heads": 2, "advantage_layers": (3,)},
    "mfq": {"agent_identity": False, "initial_temperature": 1.0},
}
STANDARDISED = {"standardise_observations": True, "standardise_rewards": True}
RECURRENT = {"recurrent": True, "previous_action": True}

# The views of the three scouts and the tower. An agent is absent at ".", begins a life at "F", and
# has met a time limit at "T".
LIVES = (
    ("FPPPP", "FP...", "..FPP", "FPPPP"),  # A death, and an arrival among those who have acted.
    ("PP.FP", "PPPPP", ".....", "PPP.."),  # One comes back, one never comes, and a group dies out.
    ("PP.", "P..", "PP.", "PP."),  # The team terminates.
    ("PPPT", "PPP.", "PPPT", "PPPT"),  # The episode's time limit, at which one also terminates.
    ("PP..", "..FP", "....", "PP.."),  # All hand over to a newcomer. A flush ends the row.
    ("PPT", "PPP", "..F", "PPP"),  # One alone meets a time limit, and one is only bootstrapped.
    ("PPPP.", "PPPPP", "PPPPP", "PPPPP"),  # The environment discounts this one itself.
    (".", ".", ".", "."),  # All padding.
)


class Learner:
    """A trainer with seeded weights, unlike its targets', that has made one update.

    Attributes:
        start: the checkpoint from which every update starts.
    """

    def __init__(self, agent, spec=None, network_factory=None, **changes):
        module = importlib.import_module(f"covey.agents.{agent}")
        self.agent, self.spec = agent, spec or team("scouts", "tower")
        self.config = module.Config(**_COMMON | _OWN[agent] | changes)
        self.builder = module.Builder(self.config, network_factory=network_factory)
        with replicas.scope(self.config.replicas):
            self.trainer = self.builder.make_trainer(self.spec, iter(()), seed=7)
        self.start, rng = self.trainer.save() | {"updates": np.int64(1)}, np.random.default_rng(1)
        for name, array in sorted(self.start.items()):
            if name.startswith(("online", "target")) and name.endswith(("/w", "/b")):
                stddev = 0.15 if "timing" in name else 0.6  # That goes through an exponential.
                self.start[name] = rng.normal(0, stddev, array.shape).astype(np.float32)
        self.start["online/policy/temperature"] = np.float32(0.7 if agent == "mfq" else 0)

    def blank_rows(self, count):
        row = self.builder.blank_row(self.spec)
        row = row._replace(view=with_time_left(row.view)) if self.config.horizon else row
        return tree.map_structure(lambda x: np.repeat(x, count, axis=0), row)

    def update(self, batch, changes=None):
        """Returns the metrics and the checkpoint after an update from `start` with `changes`."""
        self.trainer.restore(self.start | (changes or {}))
        return eager.update(self.trainer, batch, PROGRESS), self.trainer.save()


learner_of = functools.cache(Learner)


def sequences(learner):
    """Returns the rows of `LIVES`. NaN, or else other values, fill what nothing may read."""
    batch, rng = learner.blank_rows(len(LIVES)), np.random.default_rng(2)
    view, timed = batch.view, bool(learner.config.horizon)
    marks = np.array([[list(life.ljust(5, ".")) for life in row] for row in LIVES]).swapaxes(1, 2)
    present, ends = marks != ".", np.isin(marks[:, 1:], [".", "T"])
    batch.valid[:] = np.arange(4) < [[len(row[0]) - 1] for row in LIVES]
    real, acted = join(batch.valid[:, :1], batch.valid), present[:, :-1] & batch.valid[..., None]
    discount = 1.0 * (acted & ~ends if timed else acted & present[:, 1:])
    discount[6, :3] *= [[0.5], [0], [0.25]]
    batch.team_discount[:] = discount.max(axis=-1)
    batch.team_discount[4, 1] = 1
    view.state[:] = rng.normal(0.3, 1, view.state.shape)
    if timed:
        view.time_left[:] = (np.array([[8, 6, 5, 3, 7, 4, 7, 0]]).T - np.arange(5)) / HORIZON

    def spoil(array, kept):
        array[~kept] = np.nan if array.dtype.kind == "f" else array[~kept] == 0

    for name, columns in ("scouts", slice(3)), ("tower", slice(3, 4)):
        choices, action = learner.spec.groups[name].action.choices, batch.action[name]
        here, actors = present[..., columns], acted[..., columns]
        view.present[name][:], view.first[name][:] = here, marks[..., columns] == "F"
        view.observation[name][:] = rng.normal(0.3, 1, view.observation[name].shape)
        action[:] = rng.integers(0, choices, action.shape)
        batch.reward[name][:] = rng.normal(-1, 2, actors.shape)
        batch.discount[name][:], batch.last[name][:] = discount[..., columns], ends[..., columns]
        if name in view.legal:
            legal = view.legal[name]
            legal[:] = rng.random(legal.shape) < 0.4
            legal[:, :-1] |= one_hot(action, choices) > 0
            legal[..., 2] |= ~legal.any(axis=-1)
            spoil(legal, here)
        if MEMORY in batch.extras:
            memory, previous = batch.extras[MEMORY][name], one_hot(action[::-1, 0], choices)
            memory[:] = rng.uniform(-1, 1, memory.shape)
            memory[..., -previous.shape[-1] :] = previous
            spoil(memory, marks[:, 0, columns] == "P")
        for field in view.observation, view.first:
            spoil(field[name], here)
        for field in batch.action, batch.discount, batch.last:
            spoil(field[name], actors)
        spoil(batch.reward[name], batch.valid if learner.builder.has_team_critic else actors)
        spoil(view.present[name], real)
    for array in tree.flatten((view.state, view.time_left)):
        spoil(array, real)
    spoil(batch.team_discount, batch.valid)
    return batch


def checked_update(learner):
    """Compares an update with NumPy's, and returns its metrics and the `Update`."""
    batch, config, rng = sequences(learner), learner.config, np.random.default_rng(3)
    metrics, state = learner.update(batch)
    reference = Update(learner.agent, config, learner.spec, learner.start, batch)
    expected = reference.metrics()
    assert_same({name: metrics[name] for name in expected}, expected)
    assert_same(under("target/", state), reference.target)

    # The first moment holds the clipped gradient: all of it in RMSprop, and a tenth in Adam.
    share = {"adam": 0.1, "rmsprop": 1.0}[config.optimiser]
    share *= min(1, (config.max_gradient_norm or np.inf) / metrics["gradient_norm"])
    gradients = {name: x / share for name, x in under("optimiser/m/", state).items()}
    assert gradients.keys() == {x for x in reference.online if x.endswith(("/w", "/b"))}
    # A random direction in each array shows any wrong element, for far fewer passes.
    directions = {name: rng.normal(size=x.shape) for name, x in sorted(gradients.items())}
    found = {name: np.sum(gradients[name] * x) for name, x in directions.items()}
    assert_same(found, reference.slopes_along(directions), 3e-5)
    for name, gradient in gradients.items():
        step, clear = state[f"online/{name}"] - reference.online[name], np.abs(gradient) > 1e-3
        wanted = -RATE * (1 - DECAY * PROGRESS) * np.sign(gradient[clear])
        np.testing.assert_allclose(step[clear], wanted, 1e-2, err_msg=name)
    return metrics, reference


def case(agent, full=False, **changes):
    name = "-".join([agent, *changes])
    return pytest.param(agent, changes, id=name, marks=pytest.mark.full if full else [])


@pytest.mark.parametrize("agent", _OWN)
def test_an_update_through_deaths_arrivals_time_limits_and_padding_is_as_in_numpy(agent):
    _, reference = checked_update(learner_of(agent))
    errors = reference.errors(reference.online, "critic").values()
    assert min(errors) < 0 < max(errors), "weighted QMIX needs errors of both signs"


@pytest.mark.parametrize(
    ("agent", "changes"),
    [
        case("iql", double_q=False, dueling=False, policy_layer_norm=False),
        case("wqmix", double_q=False, **STANDARDISED),
        case("qplex", full=True, double_q=False, hypernetwork_width=0),
        case("mfq", full=True, double_q=False, previous_action=True),
        case("iql", horizon=HORIZON, shared_weights=False, **STANDARDISED),
        case("vdn", standardise_rewards=True, horizon=HORIZON, discount=1.0),
        case("qmix", horizon=HORIZON, hypernetwork_width=0, max_gradient_norm=0.5),
        case("vdn", **RECURRENT),
        case("wqmix", **RECURRENT),
        case("mfq", full=True, **RECURRENT),
        case("qplex", full=True, horizon=HORIZON, **RECURRENT),
        case("iql", previous_action=True, target_update_period=2, td_lambda=1.0),
    ],
)
def test_other_settings_are_as_in_numpy(agent, changes):
    metrics, _ = checked_update(learner_of(agent, **changes))
    assert metrics["gradient_norm"] > changes.get("max_gradient_norm", 0)


LONER = TeamSpec({"one": GroupSpec(("a",), ArraySpec((3,)), DiscreteAction((), (3,), (0,), True))})


def worked_example(steps, agent="iql", **changes):
    """Returns a learner whose utilities are its observation plus a bias, and a row for it."""
    plain = {"dueling": False, "policy_layer_norm": False, "policy_layers": (3,)}
    numbers = {"discount": 0.5, "td_lambda": 0.5, "target_update_period": 2}
    learner = Learner(agent, LONER, sequence_length=steps, **plain | numbers | changes)
    for name, array in learner.start.items():
        if name.endswith(("/w", "/b")) and name.startswith(("online", "target")):
            array[:] = np.eye(3) if name.endswith("/w") else 0
    batch = learner.blank_rows(1)
    for field in (batch.valid, batch.team_discount, batch.discount, batch.view.present):
        tree.map_structure(lambda x: x.fill(1), field)
    return learner, batch


@pytest.mark.parametrize(("agent", "group"), [("iql", "one"), ("vdn", "team")])
@pytest.mark.parametrize(("terminates", "targets"), [(False, (6.5, 12)), (True, (4, 2))])
def test_td_lambda_bootstraps_at_a_time_limit_and_not_at_termination(
    agent, group, terminates, targets
):
    learner, batch = worked_example(2, agent)
    batch.view.observation["one"][0, 1:, 0, 1] = 10, 20  # The option that is taken is worth 0.
    batch.reward["one"][0, :, 0], batch.last["one"][0, 1] = (1, 2), True
    if terminates:
        batch.discount["one"][0, 1] = batch.team_discount[0, 1] = 0
        batch.view.present["one"][0, 2] = False
    metrics, _ = learner.update(batch)
    assert metrics[f"mean_target/{group}"] == pytest.approx(np.mean(targets))
    assert metrics[f"critic_loss/{group}"] == pytest.approx(np.mean(np.square(targets)))


@pytest.mark.parametrize(("double_q", "bootstrap"), [(True, 2), (False, 5)])
def test_the_bootstrap_is_the_targets_value_of_the_best_legal_option(double_q, bootstrap):
    learner, batch = worked_example(1, double_q=double_q, discount=1.0)
    learner.start["online/policy/group_one/head/b"][:] = 1, 3, 9
    learner.start["target/policy/group_one/head/b"][:] = 5, 2, 7
    batch.view.legal["one"][0, 1, 0, 2] = False
    assert learner.update(batch)[0]["mean_target/one"] == pytest.approx(bootstrap)


def test_the_first_update_copies_the_online_networks_and_their_new_statistics_to_the_targets():
    learner = learner_of("wqmix", double_q=False, **STANDARDISED)
    _, state = learner.update(sequences(learner), {"updates": np.int64(0)})
    for name, target in under("target/", state).items():
        source = learner.start if name.endswith(("/w", "/b")) else state
        np.testing.assert_array_equal(target, source[f"online/{name}"], name)


def test_a_batch_of_padding_does_not_let_momentum_move_the_weights():
    learner = learner_of("vdn")
    batch = sequences(learner)
    _, first = learner.update(batch)
    _, idle = learner.update(batch._replace(valid=np.zeros_like(batch.valid)), first)
    for part in "online/", "optimiser/":
        assert_same(under(part, idle), under(part, first), tolerance=0)


@pytest.mark.parametrize(
    ("agent", "changes"),
    [
        case("iql", horizon=HORIZON, shared_weights=False, **STANDARDISED),
        case("wqmix", full=True, double_q=False, **STANDARDISED),
    ],
)
def test_two_replicas_on_half_a_batch_make_the_update_of_one(agent, changes):
    one, two = learner_of(agent, **changes), Learner(agent, replicas=2, **changes)
    batch = sequences(one)  # Its halves have unlike numbers of real steps.
    (metrics, state), (expected_metrics, expected) = two.update(batch), one.update(batch)
    assert_same(metrics, expected_metrics)
    # Adam would make a whole step of the rounding error in a gradient of 0.
    steady = [x for x in expected if not (x.startswith("online") and x.endswith(("/w", "/b")))]
    assert_same({x: state[x] for x in steady}, {x: expected[x] for x in steady})
    for variable in two.trainer._all_state().values():
        first, *others = getattr(variable, "values", [variable])
        assert all(np.array_equal(first.numpy(), other.numpy()) for other in others)


def test_dropout_reaches_the_values_that_are_fitted_and_no_part_of_their_targets():
    def metrics_with(rate):
        def factory(role, group):
            return snt.Sequential([snt.Linear(4), snt.Dropout(rate)]) if role == "policy" else None

        learner = Learner("wqmix", network_factory=factory)
        return learner.update(sequences(learner))[0]

    without, heavy = metrics_with(0.0), metrics_with(0.8)
    assert heavy["mean_target/team"] == without["mean_target/team"]
    for name in "critic_loss/team", "central_loss/team":
        assert heavy[name] != without[name]


@pytest.mark.parametrize(
    ("agent", "changes"), [case("mfq", **RECURRENT), case("iql", full=True, previous_action=True)]
)
def test_the_trainer_finds_the_utilities_that_the_executor_acted_on(agent, changes):
    """Rows of 4 steps cut episodes of 6, in which agents die and arrive, and often explore."""
    environment, rng = EnvironmentSource(awkward.MaskInInfo).make(2, 0), np.random.default_rng(0)
    sizes = (
        "batch_size",
        "min_replay_size",
        "samples_per_insert",
        "updates_per_call",
        "block_size",
    )
    replay_settings = dict.fromkeys(sizes, 1) | {"replay_size": 100}
    learner = Learner(agent, environment.spec, **changes, **replay_settings)
    learner.trainer.restore(learner.start | {"online/policy/epsilon": np.float32(0.7)})
    tables, acted_on = learner.builder.make_tables(learner.spec), []
    with serving(*tables) as replay:
        with contextlib.closing(learner.builder.make_adder(tables, replay, rng)) as adder:
            executor = learner.builder.make_executor(learner.spec, adder, learner.trainer, 2, rng)
            explore = executor._explore

            def explore_and_keep(view, decision):
                actions, extras = explore(view, decision)
                taken = np.take_along_axis(decision.outputs["agent"], actions["agent"], axis=-1)
                acted_on.extend(taken[view.present["agent"], 0])
                return actions, extras

            executor._explore, view = explore_and_keep, environment.reset()
            executor.update()
            executor.observe_first(view)
            for _ in range(2 * awkward.LENGTH):
                actions = executor.select_action(view)
                executor.observe(actions, step := environment.step(actions))
                view = step.view
            adder.write(flush=True)
        pieces = saved_pieces(replay, tables[0])
    batch = tree.map_structure_with_path(
        lambda path, _: np.concatenate([x["/".join(path)] for x in pieces]), learner.blank_rows(1)
    )
    assert sorted(batch.valid.sum(axis=1)) == [2] * 4 + [4] * 4
    assert learner.update(batch)[0]["mean_q/agent"] == pytest.approx(np.mean(acted_on), abs=1e-5)
