"""Whole updates of the ReF-ER trainer."""

import dataclasses

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
import tree

from covey.agents import refer
from covey.errors import NonFiniteError, UsageError
from covey.experiments import tensorflow_setup
from covey.specs import ArraySpec, BoxAction, GroupSpec, TeamSpec
from covey.trainers import replicas
from covey.types import BEHAVIOUR, ENTROPY
from tests.trainers import eager, refer_in_numpy
from tests.trainers.refer_in_numpy import CRITIC, MOMENTS, VALUE, under

pytestmark = pytest.mark.xdist_group("refer")

BATCH = 12
SPEC = TeamSpec({"pair": GroupSpec(("a", "b"), ArraySpec((3,)), BoxAction((2,), (0, 0), (1, 1)))})
CONFIG = refer.Config(
    learn_deviation=True,
    target_update_rate=1.0,
    discount=0.8,
    policy_layers=(4,),
    critic_layers=(5,),
    policy_deviation=0.6,
    entropy_weight=0.2,
    initial_beta=0.4,
    beta_rate=0.1,
    dqda_clipping=0.5,
    max_gradient_norm=0.3,
)


@pytest.fixture(scope="module", autouse=True)
def _devices_for_replicas():
    tensorflow_setup.configure(threads=1, replicas=2)


class Learner:
    """A trainer with seeded weights, whose every update starts from the same checkpoint."""

    def __init__(self, network_factory=None, updates=0, progress=0.0, **changes):
        self.config = dataclasses.replace(CONFIG, **changes)
        builder = refer.Builder(self.config, network_factory=network_factory)
        with replicas.scope(self.config.replicas):
            self.trainer = builder.make_trainer(SPEC, iter(()), seed=7)
        self.trainer.progress = progress
        self.start = self.trainer.save() | {"updates": np.int64(updates)}
        rng = np.random.default_rng(0)
        for name, array in sorted(self.start.items()):
            if name.startswith(("online", "target")) and name.endswith(("/w", "/b")):
                self.start[name] = rng.normal(0, 0.4, array.shape).astype(np.float32)

    def compiled(self, batch):
        """Returns the metrics and the checkpoint after an update."""
        self.trainer.restore(self.start)
        self.trainer.learn_from(tree.map_structure(lambda x: tf.constant(x[None]), batch))
        return self.trainer.take_metrics(), self.trainer.save()

    def eager(self, batch):
        """The same, without the seconds that compiling takes."""
        self.trainer.restore(self.start)
        return eager.update(self.trainer, batch, self.trainer.progress), self.trainer.save()

    def noise(self, batch, compiled=False):
        """Returns the update's `[batch, 2, agent, size]` noise, which XLA makes in its own way."""
        self.trainer.restore(self.start)

        def sampled():
            rows = self.trainer._prepare(tree.map_structure(tf.constant, batch))
            return rows.groups["pair"].noise

        function = tf.function(sampled, jit_compile=True, autograph=False) if compiled else sampled
        return function().numpy().astype(np.float64)


@pytest.fixture(scope="module")
def learner():
    return Learner()


def behaviour_in(batch):
    return batch.extras[BEHAVIOUR]["pair"]


def transitions(config=CONFIG):
    """Returns rows of 1 and of 3 steps, with terminations, absences, and near and far samples."""
    rng = np.random.default_rng(1)
    blank = refer.Builder(config).blank_row(SPEC)
    batch = tree.map_structure(lambda x: np.repeat(x, BATCH, axis=0), blank)
    mean = rng.normal(0, 0.5, (BATCH, 1, 2, 2))
    unsquashed = mean + 0.6 * rng.standard_normal(mean.shape)
    behaviour = behaviour_in(batch)
    behaviour.mean[:], behaviour.unsquashed_action[:] = mean, unsquashed
    behaviour.log_prob[:] = refer_in_numpy.log_prob(unsquashed, mean, 0.6)
    batch.action["pair"][:] = np.tanh(unsquashed)
    batch.view.observation["pair"][:] = rng.normal(5, 3, (BATCH, 2, 2, 3))
    batch.reward["pair"][:] = rng.normal(-20, 4, (BATCH, 1, 2))
    batch.discount["pair"][:] = rng.choice([1, 0.8**2], (BATCH, 1, 1))
    batch.valid[:] = batch.view.present["pair"][:] = True
    batch.discount["pair"][-2:, 0, 0] = batch.view.present["pair"][-2:, 1, 0] = 0
    batch.view.present["pair"][:3, :, 1] = False  # All in one replica's half.
    batch.extras[ENTROPY]["pair"][:] = rng.normal(1, 1, (BATCH, 1, 2))
    if config.learn_deviation:
        behaviour.log_stddev[:] = rng.normal(-0.5, 0.3, mean.shape)
    return batch


def assert_same(found, expected, tolerance=1e-5):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(
            found[name], expected[name], 10 * tolerance, tolerance, True, name
        )


def assert_as_in_numpy(learner, compiled):
    batch, config = transitions(learner.config), learner.config
    noise, progress = learner.noise(batch, compiled), learner.trainer.progress
    expected, gradients = refer_in_numpy.update(learner.start, batch, noise, config, progress)
    assert 0.2 < expected["far_fraction/pair"] < 0.8

    metrics, state = learner.compiled(batch) if compiled else learner.eager(batch)
    assert_same({name: metrics[name] for name in expected}, expected)
    for role, unclipped in gradients.items():
        shrink = min(config.max_gradient_norm / expected[f"{role}_gradient_norm/pair"], 1)
        clipped = {name: shrink * x for name, x in unclipped.items()}
        moments = under(f"{role}_optimiser/pair/m/", state)
        assert_same({name: 10 * x for name, x in moments.items()}, clipped)
        for name, gradient in clipped.items():
            # Adam's first step is the learning rate, against the gradient's sign.
            step = state[f"online/{name}"] - learner.start[f"online/{name}"]
            wanted = -expected[f"{role}_learning_rate"] * np.sign(gradient)
            clear = np.abs(gradient) > 1e-5
            assert step[clear] == pytest.approx(wanted[clear], rel=1e-2), name
    return metrics


def test_a_compiled_update_is_the_one_worked_out_in_numpy(learner):
    metrics = assert_as_in_numpy(learner, compiled=True)
    assert metrics["beta/pair"] == pytest.approx(0.9 * 0.4)


@pytest.mark.parametrize(
    "changes",
    [
        {"mask_far_samples": False, "standardise_rewards": False, "dqda_clipping": 0.0},
        {"shared_weights": False, "max_gradient_norm": 40.0},
        {"updates": 1001, "annealing_rate": 5e-4, "target_update_period": 10},
        {"updates": 7, "target_update_rate": 0.25},
    ],
    ids=["no-rule-1", "unshared", "annealed-with-targets", "polyak"],
)
def test_each_option_gives_the_update_worked_out_in_numpy(changes):
    assert_as_in_numpy(Learner(**changes), compiled=False)


def test_the_ablation_has_no_kl_and_no_mask_but_logs_the_far_fraction():
    metrics = assert_as_in_numpy(Learner(refer=False), compiled=False)
    assert (metrics["beta/pair"], metrics["kl_loss/pair"]) == (1, 0)


def test_a_fixed_deviation_is_neither_stored_nor_trained():
    metrics = assert_as_in_numpy(Learner(learn_deviation=False), compiled=False)
    assert metrics["deviation/pair"] == pytest.approx(0.6)


def test_targets_are_copied_when_their_period_comes():
    lagging = Learner(updates=20, target_update_period=10)
    _, state = lagging.eager(transitions())
    name = f"{CRITIC}/head/w"
    assert state[f"target/{name}"].tolist() == lagging.start[f"online/{name}"].tolist()


def test_targets_start_as_copies_and_move_by_the_rate_when_their_period_comes():
    lagging = Learner(target_update_rate=0.25, target_update_period=3)
    name = f"{VALUE}/b"
    lagging.start[f"online/{name}"][:], lagging.start[f"target/{name}"][:] = 10, 2
    found = []
    for updates in (0, 1, 3):
        lagging.start["updates"] = np.int64(updates)
        found.append(lagging.eager(transitions())[1][f"target/{name}"].item())
    assert found == [10, 2, 4]


def test_without_targets_it_restores_all_but_the_targets_of_a_checkpoint(learner):
    lagging = Learner(updates=5, target_update_period=10)
    _, stored = lagging.eager(transitions())
    assert under("target/", stored).keys() == under("online/", stored).keys()
    learner.trainer.restore(stored)
    expected = {name: x for name, x in stored.items() if not name.startswith("target/")}
    assert_same(learner.trainer.save(), expected, tolerance=0)


def test_with_targets_it_refuses_a_checkpoint_that_has_none(learner):
    with pytest.raises(UsageError, match=r"target/\S+ is absent in the checkpoint"):
        Learner(target_update_rate=0.5).trainer.restore(learner.start)


def test_the_rates_decay_with_the_runs_progress_besides_their_annealing():
    decaying = Learner(updates=500, progress=0.5, learning_rate_decay=0.8, annealing_rate=1e-3)
    metrics = assert_as_in_numpy(decaying, compiled=False)
    # (1 - 0.8 × 0.5) / (1 + 500 × 0.001) of 0.001 and 0.002. Only the annealing moves c_max.
    found = [metrics[x] for x in ("policy_learning_rate", "critic_learning_rate", "c_max")]
    assert found == pytest.approx([4e-4, 8e-4, 3])


def test_by_default_the_rates_last_to_the_end_of_a_run():
    metrics, _ = Learner(progress=1.0).eager(transitions())
    found = metrics["policy_learning_rate"], metrics["critic_learning_rate"]
    assert found == pytest.approx((1e-3, 2e-3))


@pytest.mark.parametrize(
    "update", [Learner.eager, pytest.param(Learner.compiled, marks=pytest.mark.full)]
)
def test_two_replicas_on_half_a_batch_make_the_update_of_one(learner, update):
    found = update(Learner(replicas=2), transitions())
    for part, expected in zip(found, update(learner, transitions()), strict=True):
        assert_same(part, expected)


def test_absent_agents_and_padding_change_nothing_whatever_they_hold(learner):
    clean, dirty = transitions(), transitions()
    clean.valid[5] = dirty.valid[5] = False
    fields = dirty.view.observation, dirty.action, dirty.reward, dirty.discount, dirty.extras
    for array in tree.flatten(fields):
        array[5] = array[:3, :, 1] = np.nan
    for part, expected in zip(learner.compiled(dirty), learner.compiled(clean), strict=True):
        assert_same(part, expected, tolerance=0)


def test_each_unshared_agent_follows_its_own_data_and_has_its_own_beta():
    apart = Learner(shared_weights=False, max_gradient_norm=0.0, c_max=1e6)
    batch = transitions()
    _, before = apart.eager(batch)
    behaviour_in(batch).log_prob[:, :, 1] += 100
    batch.action["pair"][:, :, 1] *= -1
    _, after = apart.eager(batch)
    assert after["beta/pair"] == pytest.approx([0.46, 0.36])
    for name in (x for x in after if "/m/" in x):
        assert after[name][0].tolist() == before[name][0].tolist(), name
        assert after[name][1].tolist() != before[name][1].tolist(), name

    batch.view.present["pair"][:, :, 1] = False
    assert apart.eager(batch)[1]["beta/pair"] == pytest.approx([0.46, 0.4])


@pytest.mark.parametrize(
    "field", ["observation", "next_observation", "reward", "behaviour_log_prob"]
)
def test_a_nan_in_a_real_step_stops_the_trainer(learner, field):
    batch = transitions()
    arrays = {
        "observation": batch.view.observation["pair"],
        "next_observation": batch.view.observation["pair"][:, 1:],
        "reward": batch.reward["pair"],
        "behaviour_log_prob": behaviour_in(batch).log_prob,
    }
    arrays[field][4, 0, 0] = np.nan
    with pytest.raises(NonFiniteError, match="stopped being finite"):
        learner.compiled(batch)


def test_a_one_step_row_is_discounted_once():
    constant = Learner(standardise_rewards=False, entropy_weight=0.0)
    for head in (f"{CRITIC}/head", VALUE):
        constant.start[f"online/{head}/w"] *= 0
        constant.start[f"online/{head}/b"][:] = 10
    batch = transitions()
    batch.reward["pair"][:] = 0
    batch.discount["pair"][:] = batch.view.present["pair"][:] = 1
    # Q is 10 and its target 0.8 × 10. Without γ the loss would be 0.
    assert constant.eager(batch)[0]["critic_loss/pair"] == pytest.approx(2**2 / 2)


def test_far_samples_train_the_kl_term_alone(learner):
    batch = transitions()
    behaviour_in(batch).log_prob[:] += 100
    metrics, state = learner.compiled(batch)
    assert metrics["far_fraction/pair"] == 1
    moved = {
        name.rpartition("/")[0]
        for name, array in under("online/", state).items()
        if name.endswith("/w") and (array != learner.start[f"online/{name}"]).any()
    }
    assert moved == {"policy/group_pair/head", "policy/group_pair/torso/linear_0"}


def test_every_sample_of_every_update_has_its_own_noise(learner):
    noise = [x.noise(transitions()) for x in (learner, Learner(updates=1))]
    assert len(np.unique(noise)) == 2 * BATCH * 2 * 2 * 2
    assert np.std(noise) == pytest.approx(1, abs=0.15)


def test_normalisers_fit_raw_values_however_often_they_are_updated(learner):
    batch = transitions()
    batch.discount["pair"][:] = batch.view.present["pair"][:] = 1
    learner.compiled(batch)
    for _ in range(3):
        learner.trainer.learn_from(tree.map_structure(lambda x: tf.constant(x[None]), batch))
    metrics, moments = learner.trainer.take_metrics(), under("online/", learner.trainer.save())
    observations, rewards = batch.view.observation["pair"].reshape(-1, 3), batch.reward["pair"]
    assert moments[f"{MOMENTS}/mean"] == pytest.approx(observations.mean(0), rel=1e-4)
    assert moments[f"{MOMENTS}/variance"] == pytest.approx(observations.var(0), rel=1e-4)
    assert metrics["reward_shift/pair"] == pytest.approx(rewards.mean(), rel=1e-4)
    assert metrics["reward_scale/pair"] == pytest.approx(1 / rewards.std(), rel=1e-3)


def test_a_saturated_stored_action_is_judged_by_its_value_before_the_tanh():
    batch = transitions()
    behaviour_in(batch).unsquashed_action[:] = 12
    batch.action["pair"][:] = np.tanh(np.float32(12))
    behaviour_in(batch).mean[:] = 0
    behaviour_in(batch).log_prob[:] = refer_in_numpy.log_prob(np.full(2, 12.0), 0, 0.6)
    unmoved = Learner()
    for part in "wb":
        unmoved.start[f"online/policy/group_pair/head/{part}"] *= 0
    metrics, _ = unmoved.eager(batch)
    assert (batch.action["pair"] == 1).all()
    assert metrics["far_fraction/pair"] == 0 and metrics["abs_log_ratio/pair"] < 1e-3


def test_a_users_encoder_reads_observations_and_only_the_critic_trains_it(learner):
    def factory(role, group):
        return snt.Linear(6, name=f"my_{role}_for_{group}")

    metrics, state = Learner(network_factory=factory).eager(transitions())
    trained = {
        (name.partition("_")[0], name.split("/")[-2]): array
        for name, array in state.items()
        if "/m/" in name and "/my_" in name and name.endswith("/w")
    }
    assert {name: array.shape for name, array in trained.items()} == {
        ("critic", "my_observation_for_pair"): (3, 6),
        ("critic", "my_critic_for_pair"): (6 + 2 + 1 + 2, 6),
        ("policy", "my_policy_for_pair"): (6 + 2, 6),
    }
    assert all(array.any() for array in trained.values())
    plain, _ = learner.eager(transitions())
    for name in ("reward_shift/pair", "reward_scale/pair"):
        assert metrics[name] == plain[name]
