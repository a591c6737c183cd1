"""What trainers do with prioritised rows: they weigh the critic's loss, and report its errors."""

import contextlib
import functools
import types

import numpy as np
import pytest
import tensorflow as tf
import tree

from covey import parts, settings
from covey.agents import iql, maac, maac_medium, macaac, multi_explore, registry, vdn, wqmix
from covey.environments.signals import CELLS
from covey.errors import UsageError
from covey.replay.priorities import RowErrors, Sampled
from covey.replay.tables import REPLAY, PrioritisedSpec
from covey.specs import ArraySpec, DiscreteAction, GroupSpec, TeamSpec
from covey.trainers import replicas
from covey.trainers.metrics import ERRORS
from covey.types import ENTROPY, IMPORTANCE, SAMPLED
from tests.replay.parts import serving
from tests.replay.test_priorities import Table, prioritised_spec, recording, rows_of
from tests.trainers import (
    dpg_parts,
    maac_in_numpy,
    maac_parts,
    multi_explore_in_numpy,
    refer_in_numpy,
    test_refer,
)
from tests.trainers import maac_family_in_numpy as family
from tests.trainers.test_dpg_losses import evaluate, softmax

pytestmark = pytest.mark.xdist_group("prioritised")

GAMMA = 0.8
WEIGHTS = np.float32([0.2, 1, 0.2, 0.6, 1, 0.6, 0.6, 0.2, 1, 1, 0.6, 0.2, 0.2, 1, 0.6, 1])
CHOOSERS = TeamSpec(
    {
        "pair": GroupSpec(("a", "b"), ArraySpec((3,)), DiscreteAction((), (3,), (0,))),
        "solo": GroupSpec(("c",), ArraySpec((2,)), DiscreteAction((), (3,), (0,))),
    },
    state=ArraySpec((2,)),
)


def acted(batch):
    return {name: x[:, :-1] & batch.valid[..., None] for name, x in batch.view.present.items()}


def spoiled(batch):
    """Returns a copy with NaN in padding, and in what absent agents saw and did."""
    batch = tree.map_structure(np.copy, batch)
    real_views = np.concatenate([batch.valid[:, :1], batch.valid], axis=1)
    for name, present in batch.view.present.items():
        batch.view.observation[name][~(present & real_views[..., None])] = np.nan
        batch.reward[name][~batch.valid] = batch.discount[name][~batch.valid] = np.nan
        if batch.action[name].dtype == np.float32:
            batch.action[name][~acted(batch)[name]] = np.nan
    batch.team_discount[~batch.valid] = np.nan
    return batch


def summarised(errors, counted):
    """Takes like dicts of `[batch, ...]` δ and of bool masks."""
    rows = range(len(next(iter(errors.values()))))
    sizes = [np.concatenate([abs(x[i][counted[k][i]]) for k, x in errors.items()]) for i in rows]
    return RowErrors(*np.array([(max(x, default=0), sum(x), len(x)) for x in sizes]).T)


def outcomes(batch, of_team):
    """Returns each critic's `[batch, time, critic]` reward, discount and bool mask."""
    if not of_team:
        return batch.reward, batch.discount, acted(batch)
    reward = np.concatenate([*batch.reward.values()], axis=2).mean(axis=2)
    return ({"team": x[..., None]} for x in (reward, batch.team_discount, batch.valid))


class Case:
    """A trainer, and its passes over one batch. No optimiser steps."""

    def __init__(self, trainer, start, batch, spoil=spoiled):
        self.trainer, self.start, self.batch, self._spoil = trainer, start, batch, spoil
        self.weights = WEIGHTS[: len(batch.valid)]
        trainer.prioritiser = recording()[0]

    def split(self, gradients):
        """Takes each phase's gradients. Returns the critics', and all others."""
        return gradients[0]

    def tensors(self, extras):
        self.trainer.restore(self.start)
        batch = self._spoil(self.batch)
        batch = batch._replace(extras=batch.extras | extras)
        if CELLS in batch.extras:
            batch = self.trainer._exploration.with_intrinsic_rewards(batch)
        return tree.map_structure(tf.constant, batch)

    def prepared(self, extras):
        rows = self.trainer._prepare(self.tensors(extras))
        return self.trainer._scheduled(rows, tf.constant(maac_parts.PROGRESS))

    def findings(self, rows):
        return [tree.map_structure(np.array, x.forward(rows)) for x in self.trainer._phases()]

    def gradients(self, findings):
        both = self.split([x.gradients for x in findings])
        return [np.concatenate([[], *map(np.ravel, tree.flatten(x))]) for x in both]

    @functools.cached_property
    def weighted(self):
        return self.findings(self.prepared({IMPORTANCE: self.weights}))


class DPG(Case):
    def __init__(self, **changes):
        # In this range, the critic's units are those of the reward.
        plain = {"v_min": -1.0, "v_max": 1.0, "loss_noise": False, "n_step": 1, "recurrent": True}
        self.learner = learner = dpg_parts.Learner(**plain | changes, sequence_length=2)
        batch = learner.batch()
        batch.view.present["pair"][[0, 2], :, 1] = False
        super().__init__(learner.trainer, learner.start, batch)

    def expected_errors(self):
        batch, online, target = self.batch, self.learner.online, self.learner.target
        later = target.critic(*evaluate(target, batch))
        taken = batch.action | {"solo": tf.one_hot(batch.action["solo"][..., 0], 3)}
        inputs = tree.map_structure(lambda x: x[:, :-1], evaluate(online, batch)[0])
        now, later = tree.map_structure(np.float64, (online.critic(inputs, taken), later))
        reward, discount, counted = outcomes(batch, "team" in now)
        errors = {name: np.zeros(x.shape) for name, x in counted.items()}
        for name, found in errors.items():
            for at in np.ndindex(found.shape):
                step = reward[name][at], GAMMA * discount[name][at]
                found[at] = self._error(now[name][at], *step, later[name][:, 1:][at])
        return summarised(errors, counted)

    def _error(self, output, reward, discount, bootstrap):
        if len(output) == 1:
            return reward + discount * bootstrap[0] - output[0]
        atoms, gap = np.linspace(-1, 1, len(output), retstep=True)
        moved = np.clip(reward + discount * atoms, -1, 1)
        target = np.maximum(0, 1 - abs(moved - atoms[:, None]) / gap) @ softmax(bootstrap)
        return sum(p * np.log(p / q) for p, q in zip(target, softmax(output), strict=True) if p)


class ReFER(Case):
    def __init__(self):
        self.learner = learner = test_refer.Learner(standardise_rewards=False)
        batch = test_refer.transitions()
        batch.valid[4] = False
        super().__init__(learner.trainer, learner.start, batch)

    def expected_errors(self):
        batch, config = self.batch, self.learner.config
        noise = self.prepared({}).groups["pair"].noise.numpy()
        networks = refer_in_numpy.Networks(refer_in_numpy.under("online/", self.trainer.save()))
        before, after = batch.view.observation["pair"].swapaxes(0, 1)
        action, log_prob = networks.sample(after, noise[:, 1], networks.stddev(config))
        soft_q = networks.q(after, action) - config.entropy_weight * log_prob
        later = GAMMA * batch.discount["pair"][:, 0] * np.minimum(networks.value(after), soft_q)
        reward = batch.reward["pair"] + config.entropy_weight * batch.extras[ENTROPY]["pair"]
        errors = reward[:, 0] + later - networks.q(before, batch.action["pair"][:, 0])
        return summarised({"pair": errors[:, None]}, acted(batch))


class MAAC(Case):
    def __init__(self, agent, **changes):
        self.learner = learner = maac_parts.Learner(agent, **changes)
        batch = maac_parts.transitions(learner)
        super().__init__(learner.trainer, learner.start, batch, maac_parts.spoiled)

    def split(self, gradients):
        return gradients[0], gradients[1:]

    def expected_errors(self):
        online, lagging, _ = family.three_sets_of_weights(self.start, self.start)
        now, later = (family.Moment(self.batch, time, self.learner.noise) for time in (0, 1))
        taken = {i: family.one_hot(i, i.of(self.batch.action)) for i in family.TEAM}
        return summarised(self._errors(online, lagging, now, later, taken), now.present)

    def _errors(self, online, lagging, now, later, taken):
        batch, config, errors = self.batch, self.learner.config, {}
        discount = {i: GAMMA * i.of(batch.discount) for i in taken}
        reward = maac_in_numpy.rewards_by_critic(self.start, batch, discount, now, config)["critic"]
        policies = maac_in_numpy.policies(lagging, later, config)
        sampled = {i: x.sample(later.noise[i]) for i, x in policies.items()}
        q = maac_in_numpy.critic(online, "critic", now, taken, config)[0]
        next_q = maac_in_numpy.critic(lagging, "critic", later, sampled, config)[0]
        for i, action in sampled.items():
            entropy = i.of(batch.extras[ENTROPY]) - discount[i] * policies[i].log_prob(action)
            target = reward[i] + discount[i] * (next_q[i] * action).sum(-1)
            errors[i] = target + config.entropy_weight * entropy - (q[i] * taken[i]).sum(-1)
        return errors


class MultiExplore(MAAC):
    def _errors(self, online, lagging, now, later, taken):
        """An agent's error is Σ |δ_E| + β Σ |δ_I|, over the heads."""
        reference, config = multi_explore_in_numpy, self.learner.config
        errors, shares = dict.fromkeys(taken, 0), (1, config.intrinsic_weight)
        for head in range(len(config.heads)):
            targets = reference.targets_of(self.start, lagging, head, self.batch, later, config)
            for i in taken:
                vectors = reference.branches(online, i, head, now, taken, config)
                for q, target, share in zip(vectors, targets[i], shares, strict=False):
                    errors[i] += share * abs(target - (q * taken[i]).sum(-1))
        return errors


def q_builder(agent, **changes):
    small = {
        "discount": GAMMA,
        "td_lambda": 0.0,
        "sequence_length": 3,
        "policy_layers": (4,),
        "previous_action": False,
        "initial_epsilon": 1.0,
        "exploration_steps": 100,
        "standardise_rewards": False,
    }
    return agent.Builder(agent.Config(**small | changes))


class QLearner(Case):
    def __init__(self, agent, **changes):
        self.builder, rng = q_builder(agent, **changes), np.random.default_rng(0)
        trainer = self.builder.make_trainer(CHOOSERS, iter(()), seed=0)
        start = trainer.save()
        for name in sorted(x for x in start if x.startswith("online") and x.endswith(("/w", "/b"))):
            start[name] = rng.normal(0, 0.5, start[name].shape).astype(np.float32)
        rows = types.SimpleNamespace(builder=self.builder, spec=CHOOSERS)
        batch = dpg_parts.Learner.batch(rows)
        batch.view.present["pair"][[0, 2], :, 1] = False
        super().__init__(trainer, start, batch)

    def split(self, gradients):
        return gradients, ()

    def expected_errors(self):
        """The first update's targets are those of the online utilities."""
        batch, policy, of_team = self.batch, self.trainer.policy, self.builder.has_team_critic
        view = tree.map_structure(tf.constant, batch.view)
        utilities, gaps = policy.unroll(policy.features(view), view, {})[0], {}
        reward, discount, counted = outcomes(batch, of_team)
        for name, present in batch.view.present.items():
            q = np.where(present[..., None], utilities[name], 0)
            taken = np.take_along_axis(q[:, :-1], batch.action[name], axis=-1)[..., 0]
            gaps[name] = GAMMA * discount["team" if of_team else name] * q[:, 1:].max(-1) - taken
        if of_team:
            gaps = {"team": sum(x.sum(axis=2, keepdims=True) for x in gaps.values())}
        return summarised({name: reward[name] + x for name, x in gaps.items()}, counted)


CASES = {
    "scalar dpg": lambda: DPG(critic="decentralised"),
    "distributional dpg": lambda: DPG(critic="team", atoms=7),
    "refer": ReFER,
    "maac": lambda: MAAC(maac, initial_discount=GAMMA),
    "macaac": lambda: MAAC(macaac, initial_discount=GAMMA),
    "multi-explore": lambda: MultiExplore(multi_explore),
    "iql": lambda: QLearner(iql),
    "vdn": lambda: QLearner(vdn),
    "wqmix": lambda: QLearner(wqmix, sequence_length=1, critic_layers=(4,), mixing_width=2),
    "maac-medium": lambda: MAAC(maac_medium),
}


@functools.cache
def case_of(name):
    return CASES[name]()


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize("name", CASES)
def test_weights_scale_each_rows_gradient_for_the_critics_alone(name):
    case = case_of(name)
    uniform, critics, others = case.prepared({}), 0, 0
    for weight in np.unique(case.weights):
        chosen = functools.partial(tf.boolean_mask, mask=case.weights == weight)
        of_critics, of_others = case.gradients(case.findings(tree.map_structure(chosen, uniform)))
        assert abs(of_critics).max() > 0.01
        critics, others = critics + weight * of_critics, others + of_others
    found = case.gradients(case.weighted)
    assert_close(found[0], critics)
    assert_close(found[1], others)


@pytest.mark.parametrize("name", [x for x in CASES if x not in ("wqmix", "maac-medium")])
def test_errors_are_unweighted_and_of_real_steps_and_present_agents(name):
    case = case_of(name)
    found, expected = case.weighted[0].errors, case.expected_errors()
    assert len(set(expected.count)) > 1
    assert_close(found, expected)


def test_weighted_qmix_reports_the_whole_error_of_the_mixer_that_acts():
    (found,) = case_of("wqmix").weighted
    assert_close(np.square(found.errors.total).sum(), found.metrics["critic_loss/team"].total)


def test_two_replicas_report_the_errors_of_one():
    alone, pair = case_of("maac"), MAAC(maac, initial_discount=GAMMA, replicas=2)
    trainer, batch = pair.trainer, pair.tensors({IMPORTANCE: pair.weights})
    found = trainer._replicated_update((trainer._prepare, trainer._phases()), batch, 0.0)
    assert_close(found[ERRORS], alone.weighted[0].errors)


def test_errors_of_1_and_3_are_summed_up_alike_whatever_pads_them():
    errors = {"pair": [[[1.0, np.nan]], [[np.inf, 7.0]]], "solo": [[-3.0, 9.0], [np.nan, -5.0]]}
    counted = {"pair": [[[True, False]], [[False] * 2]], "solo": [[True, False], [False] * 2]}
    found = parts.row_errors(
        *({k: tf.constant(x) for k, x in y.items()} for y in (errors, counted))
    )
    np.testing.assert_array_equal(found, [[3, 0], [4, 0], [2, 0]])


class ConstantFit(parts.PhasedTrainer):
    """A user's trainer, which fits one number to the rows' ids."""

    def __init__(self, errors_of, batches=()):
        """`errors_of` takes `[batch]` ids and the number of the update. None reports nothing."""
        super().__init__(types.SimpleNamespace(spec=CHOOSERS, variables=()), batches, seed=0)
        self.constant, self._errors_of = tf.Variable(0.0), errors_of

    def _prepare(self, batch):
        weights = tf.ones_like(batch.id, tf.float32) / batch.id.shape[0]
        return tf.cast(batch.id, tf.float32), parts.weighed(weights, parts.importance_of(batch))

    def _forward_in_training(self, rows):
        return self._forward(rows)

    def _forward(self, rows):
        ids, weights = rows
        gradient = tf.reduce_sum(weights * (self.constant - ids))
        found = parts.Findings(
            gradient, {"weighted_ids": parts.single(tf.reduce_sum(weights * ids))}
        )
        if not self._errors_of:
            return found
        errors = self._errors_of(ids, tf.cast(self._updates, tf.float32))
        return found._replace(errors=parts.row_errors(errors, ids >= 0))

    def _backward(self, findings, progress):
        self.constant.assign_sub(0.2 * findings.gradients)
        return {}

    def _state(self):
        return {"constant": self.constant}


def one_call(errors_of, replica_count):
    """Trains on the ids 1 to 12, in 3 updates. Returns the trainer and what it has stored."""
    with replicas.scope(replica_count):
        trainer = ConstantFit(errors_of)
    (trainer.prioritiser, writes), trainer.progress = recording(initial_exponent=0), 0.5
    rows = tree.map_structure(lambda x: x.reshape(3, 4, *x.shape[1:]), rows_of(range(1, 13)))
    rows.extras[SAMPLED] = Sampled(np.uint64(100 + rows.id), rows.id**2 / 650)
    trainer.learn_from(rows)
    return trainer, writes


@pytest.mark.parametrize("replica_count", [1, 2])
def test_a_compiled_call_keeps_weights_and_errors_with_their_updates_and_rows(replica_count):
    trainer, writes = one_call(lambda ids, update: -ids - 10 * update, replica_count)
    sizes = [1, 2, 3, 4, 15, 16, 17, 18, 29, 30, 31, 32]
    assert writes == [pytest.approx({101 + i: x / 32 for i, x in enumerate(sizes)})]
    # β is ½, so a row's weight times its id is the least id of its batch: 1, 5 and 9.
    assert trainer.take_metrics() == pytest.approx({"weighted_ids": 5 / replica_count})


@pytest.mark.parametrize("replica_count", [1, 2])
def test_a_trainer_that_reports_no_errors_is_told_how_to(replica_count):
    with pytest.raises(UsageError, match=r"ConstantFit reports none\. .*parts\.row_errors"):
        one_call(None, replica_count)


@pytest.mark.parametrize(("exponent", "fit"), [(1.0, 1 / 2), (0.0, 3 / 4)])
def test_weights_undo_the_bias_of_a_real_table(exponent, fit):
    spec = prioritised_spec(importance_exponent=exponent, batch_size=250, updates_per_call=4)
    with serving(spec) as replay, contextlib.closing(replay.batches(REPLAY)) as batches:
        trainer = ConstantFit(lambda ids, _: 1 + 2 * ids, batches)  # Priorities of 1 and 3.
        trainer.prioritiser = Table(replay, spec).write([0, 1]).prioritiser
        for _ in range(12):
            trainer.step()
    assert trainer.constant.numpy() == pytest.approx(fit, abs=0.06)  # Over 5 standard deviations.


def test_the_settings_choose_the_table_and_its_exponents():
    exponents = {"priority_exponent": 0.7, "importance_exponent": 0.2}
    (table,) = q_builder(iql, prioritised=True, **exponents).make_tables(CHOOSERS)
    assert (table.priority_exponent, table.importance_exponent) == (0.7, 0.2)
    (table,) = q_builder(iql, **exponents).make_tables(CHOOSERS)
    assert not isinstance(table, PrioritisedSpec)


@pytest.mark.parametrize("agent", ["vpg", "ppo", "trpo", "mappo", "coma", "lica"])
def test_an_on_policy_agent_refuses_priorities(agent):
    with pytest.raises(UsageError, match="prioritised"):
        settings.build(registry.config_type(agent), {"prioritised": True})


def test_macaac_refuses_priorities_only_if_its_critic_estimates_the_costs():
    values = {"prioritised": True, "discount": 0.9}
    assert settings.build(macaac.Config, values | {"cost_estimate": "episodes"}).prioritised
    with pytest.raises(UsageError, match="which priorities would bias"):
        settings.build(macaac.Config, values | {"cost_estimate": "critic"})
