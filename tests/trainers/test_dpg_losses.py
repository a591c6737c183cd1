"""The DPG trainer's losses against the equations, worked out row by row and agent by agent."""

import dataclasses

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
import tree

from covey.networks.actions import squashed
from covey.networks.layers import trainable_variables_of
from covey.specs import BoxAction, TeamSpec
from covey.trainers.dpg.penalties import penalty
from covey.trainers.metrics import as_row
from tests.trainers.dpg_parts import (
    BATCH,
    GAMMA,
    TRIO,
    TWINS,
    Learner,
    assert_all_close,
    shared_learner,
)

LOW, HIGH = 0.0, 4.0  # Also shows that v_min = 0 does not count as unset.
PLAIN = {"v_min": LOW, "v_max": HIGH, "loss_noise": False, "output_penalty": 0.0}


def evaluate(networks, batch):
    """Returns the critics' inputs and the noiseless action vectors at every view of the rows."""
    view, memory = tree.map_structure(tf.constant, (batch.view, batch.extras.get("memory", {})))
    features = networks.policy.features(view)
    outputs, _ = networks.policy.unroll(features, view, memory)
    vectors = {name: tf.tanh(values) for name, values in outputs.items()}
    for name, legal in view.legal.items():
        soft = tf.nn.softmax(tf.where(legal, outputs[name], -np.inf))
        vectors[name] = soft + tf.stop_gradient(tf.one_hot(tf.argmax(soft, -1), 3) - soft)
    return networks.critic_inputs(view, features, memory), vectors


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def td_loss(output, reward, discount, bootstrap, target_range):
    if len(output) == 1:
        later = np.mean(target_range) + np.ptp(target_range) / 2 * bootstrap[0]
        half, middle = (HIGH - LOW) / 2, (HIGH + LOW) / 2
        return ((reward + discount * later - (middle + half * output[0])) / half) ** 2 / 2
    atoms = np.linspace(LOW, HIGH, len(output))
    moved = np.clip(reward + discount * np.linspace(*target_range, len(output)), LOW, HIGH)
    nearness = np.maximum(0, 1 - np.abs(moved - atoms[:, None]) / (atoms[1] - atoms[0]))
    return -(nearness @ softmax(bootstrap)) @ np.log(softmax(output))


def expected_critic_losses(learner, batch, next_actions=None, team_reward=None):
    later, target_actions = evaluate(learner.target, batch)
    bootstraps = learner.target.critic(later, next_actions or target_actions)
    now = tree.map_structure(lambda x: x[:, :-1], evaluate(learner.online, batch)[0])
    taken = {"pair": batch.action["pair"], "solo": tf.one_hot(batch.action["solo"][..., 0], 3)}
    outputs, bootstraps = tree.map_structure(
        lambda x: np.array(x, float), (learner.online.critic(now, taken), bootstraps)
    )
    if team_reward is None:
        team_reward = np.concatenate(list(batch.reward.values()), 2).mean(2, keepdims=True)
    rewards = batch.reward | {"team": team_reward}
    discounts = batch.discount | {"team": batch.team_discount[..., None]}
    expected = {}
    for name, output in outputs.items():
        losses, scale = [], learner.target.critic.scales[name]
        target_range = scale.low.numpy(), scale.high.numpy()
        for row, time, critic in np.ndindex(output.shape[:3]):
            end = min(time + learner.config.n_step, batch.valid[row].sum())
            total, discount = 0.0, 1.0
            for step in range(time, end):
                total += discount * rewards[name][row, step, critic]
                discount *= GAMMA * discounts[name][row, step, critic]
            if time < end:
                bootstrap = bootstraps[name][row, end, critic]
                losses.append(
                    td_loss(output[row, time, critic], total, discount, bootstrap, target_range)
                )
        expected[f"critic_loss/{name}"] = np.mean(losses)
    return expected


def expected_policy_gradients(learner, batch):
    """Returns the gradient of minus each agent's own Q through its own action."""
    gradients = {}
    with tf.GradientTape(persistent=True) as tape:
        now, vectors = tree.map_structure(lambda x: x[:, :-1], evaluate(learner.online, batch))
    for name, group in learner.spec.groups.items():
        with tape:
            fixed, loss = tree.map_structure(tf.stop_gradient, vectors), 0.0
            for agent in range(group.size):
                mine = (np.arange(group.size) == agent)[:, None]
                actions = fixed | {name: tf.where(mine, vectors[name], fixed[name])}
                outputs = learner.online.critic(now, actions)
                own = outputs["team"][:, :, 0] if "team" in outputs else outputs[name][:, :, agent]
                if (atoms := own.shape[-1]) > 1:
                    own = tf.nn.softmax(own) * np.linspace(-1, 1, atoms, dtype=np.float32)
                critics = 1 if "team" in outputs else group.size
                loss -= tf.reduce_mean(tf.reduce_sum(own, -1)[batch.valid]) / critics
        trained = learner.online.policy.groups[name].trained_modules(with_encoder=False)
        gradients[name] = tape.gradient(loss, trainable_variables_of(*trained))
    return gradients


def assert_metrics(found, expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"critic": "team", "atoms": 7},
        {"critic": "team", "critic_body": "graph", "atoms": 7, "recurrent": True},
        {"critic": "centralised"},
        {"critic": "centralised", "shared_weights": False, "recurrent": True, "n_step": 3},
        {"critic": "decentralised", "atoms": 7, "recurrent": True, "n_step": 9},
        {"critic": "state", "recurrent": True, "n_step": 1},
        {"critic": "networked", "neighbours": {"a": ["c"], "c": ["a", "b"]}, "recurrent": True},
    ],
    ids=lambda settings: "-".join(map(str, settings)) + f"-{settings['critic']}",
)
def test_both_losses_follow_the_equations(settings):
    learner = Learner(**PLAIN | settings)
    for scale in learner.target.critic.scales.values():
        scale.low.assign(-3.0)  # A target lags behind in its range too.
    batch = learner.batch()
    metrics, _, policy_gradients = learner.findings(batch)
    assert_metrics(metrics, expected_critic_losses(learner, batch))
    assert min(np.abs(group[0]).max() for group in policy_gradients.values()) > 1e-4
    assert_all_close(policy_gradients, expected_policy_gradients(learner, batch))


def test_the_online_policy_may_choose_the_next_actions():
    learner = Learner(**PLAIN, target_policy=False)
    batch = learner.batch()
    expected = expected_critic_losses(
        learner, batch, next_actions=evaluate(learner.online, batch)[1]
    )
    assert expected != pytest.approx(expected_critic_losses(learner, batch), rel=1e-3)
    assert_metrics(learner.findings(batch)[0], expected)


def test_a_chosen_agents_reward_may_stand_for_the_teams():
    learner = Learner(**PLAIN, team_reward="b")
    batch = learner.batch()
    expected = expected_critic_losses(learner, batch, team_reward=batch.reward["pair"][..., 1:])
    assert_metrics(learner.findings(batch)[0], expected)


def test_an_absent_agents_reward_counts_for_the_team():
    learner = shared_learner(**PLAIN)
    batch = learner.batch()
    batch.view.present["pair"][..., 0] = False
    batch.reward["pair"][..., 0] = 6
    found = learner.prepared(batch).returns["team"].reward
    others = batch.reward["pair"][..., 1:] + batch.reward["solo"]
    assert_all_close(found.numpy(), (6 + others) / 3)


def test_the_critics_loss_can_be_had_without_training():
    learner = shared_learner(**PLAIN)
    batch, before = learner.batch(), learner.trainer.save()
    expected = expected_critic_losses(learner, batch)["critic_loss/team"]
    assert learner.trainer.critic_loss(batch) == pytest.approx(expected, rel=1e-4)
    assert_all_close(learner.trainer.save(), before, tolerance=0)


@pytest.mark.parametrize(("on_next", "used"), [(False, 0), (True, 1)])
def test_the_policy_trains_on_the_observations_that_it_acted_on_unless_told(on_next, used):
    learner = shared_learner(TRIO, policy_on_next_observations=on_next)
    batch = learner.batch()
    gradients = learner.findings(batch)[2]
    batch.view.observation["trio"][:, 1 - used] += 1
    assert_all_close(learner.findings(batch)[2], gradients, tolerance=0)
    batch.view.observation["trio"][:, used] += 1
    assert not np.allclose(learner.findings(batch)[2]["trio"][0], gradients["trio"][0])


def test_exploration_noise_enters_no_loss():
    calm, wild = shared_learner(action_noise=0.0), Learner(action_noise=5.0)
    assert_all_close(wild.findings(calm.batch()), calm.findings(calm.batch()), tolerance=0)


def test_gumbel_noise_enters_the_losses_only_as_an_option():
    def changes_between_updates(learner):
        first = learner.findings(learner.batch())[0]
        learner.trainer._updates.assign_add(1)
        return learner.findings(learner.batch())[0] != first

    assert changes_between_updates(shared_learner(loss_noise=True, action_noise=0.0))
    assert not changes_between_updates(shared_learner(**PLAIN))


def test_each_samples_action_gradient_is_clipped_to_the_norm():
    learner = Learner(TRIO, **PLAIN, critic="centralised", dqda_clipping=1e-3)
    loss = learner.findings(learner.batch())[0]["policy_loss/trio"]
    assert loss == pytest.approx(1e-3**2 / 2, rel=1e-2)


def test_the_output_penalty_is_a_mean_square_beyond_the_slack():
    plain = Learner(TRIO, **PLAIN)
    penalised = Learner(TRIO, **PLAIN | {"output_penalty": 0.5, "output_slack": 0.2})
    batch = plain.batch()
    outputs = np.arctanh(evaluate(plain.online, batch)[1]["trio"][:, 0])
    losses = [x.findings(batch)[0]["policy_loss/trio"] for x in (plain, penalised)]
    expected = 0.5 * np.mean(np.maximum(np.abs(outputs) - 0.2, 0) ** 2)
    assert losses[1] - losses[0] == pytest.approx(expected, rel=1e-3)


def test_the_mean_penalty_is_the_square_of_each_agents_mean_output():
    plain, penalised = (Learner(TRIO, **PLAIN | {"mean_penalty": x}) for x in (0.0, 0.5))
    batch, found = plain.batch(), []
    for learner in (plain, penalised):
        rows = learner.trainer._with_mean_outputs(learner.prepared(batch))
        (_, gradients), metrics, *_ = learner.trainer._forward(rows)
        names = [x.name for x in learner.trainer._policy_optimisers["trio"].variables]
        (of_bias,) = (
            x for x, name in zip(gradients["trio"], names, strict=True) if "head/b" in name
        )
        found.append((as_row(metrics, TRIO)["policy_loss/trio"], np.ravel(of_bias)))
    means = np.arctanh(evaluate(plain.online, batch)[1]["trio"][:, 0]).mean(axis=0)
    assert found[1][0] - found[0][0] == pytest.approx(0.5 * np.mean(means**2), rel=1e-3)
    # The bias moves every agent's mean alike.
    expected = 0.5 * 2 * means.mean(axis=0) / means.shape[1]
    assert found[1][1] - found[0][1] == pytest.approx(expected, rel=1e-3)


def test_an_unbounded_action_is_penalised_only_beyond_those_of_the_batch():
    box = BoxAction((2,), (-np.inf, 0.0), (np.inf, np.inf))
    spec = TeamSpec({"trio": dataclasses.replace(TRIO.groups["trio"], action=box)}, TRIO.state)
    learner = Learner(spec, **PLAIN | {"mean_penalty": 9.0, "output_penalty": 0.5})
    batch = learner.batch()
    batch.action["trio"][:] = [-2, 0.5]
    batch.action["trio"][3, 0, 1] = [4, 1]
    batch.view.present["trio"][5, :, 0] = False  # Its blank action is none that was tried.
    rows = learner.trainer._with_mean_outputs(learner.prepared(batch))
    outputs = np.broadcast_to(np.float32([[3, 0], [7, -1], [-3, 30]]), batch.action["trio"].shape)
    found = penalty("trio", box, outputs, squashed(outputs, box), rows, learner.config)
    # The second agent's softplus is 0.313, and its output of -1 is on the way to the bound.
    expected = [0, 3**2 + (0.5 - 0.31326) ** 2 + 0.5 * 1**2 / 2, 1**2 + 29**2]
    np.testing.assert_allclose(found[:, 0], [expected] * BATCH, rtol=1e-5)


def test_only_the_critics_loss_trains_the_observation_network():
    def factory(role, group):
        return snt.Linear(3, name="encoder") if role == "observation" else None

    for rate, moves in ((0.0, False), (0.01, True)):
        learner = Learner(TRIO, factory, critic_learning_rate=rate)
        parts = [f"online/policy/group_trio/{part}" for part in ("encoder", "torso")]
        before = [learner.weights(part) for part in parts]
        learner.update(learner.batch())
        after = [learner.weights(part) for part in parts]
        assert [(a != b).any() for a, b in zip(after, before, strict=True)] == [moves, True]


@pytest.mark.parametrize("critic", ["team", "centralised"])
def test_shuffling_changes_an_mlp_critics_loss_and_not_a_graph_critics(critic):
    def losses(body):
        learners = (
            Learner(TWINS, critic=critic, critic_body=body, shuffle_agents=x) for x in (False, True)
        )
        found = []
        for learner in learners:
            batch = learner.batch()
            for update in range(4):
                learner.trainer._updates.assign(update)
                found.append(learner.trainer.critic_loss(batch))
        return found

    assert np.ptp(losses("graph")) < 1e-5 < 1e-3 < np.ptp(losses("mlp"))


def test_what_padding_holds_changes_nothing():
    learner = Learner(recurrent=True, critic="centralised", atoms=7)
    batch = learner.batch()
    expected = learner.findings(batch)
    assert batch.valid.sum() < 4 * BATCH
    for array in (*batch.reward.values(), *batch.discount.values(), batch.action["pair"]):
        array[~batch.valid] = np.nan
    for array in batch.view.observation.values():
        array[:, 1:][~batch.valid] = np.nan
    assert_all_close(learner.findings(batch), expected, tolerance=0)


def test_what_an_agent_remembered_before_its_life_changes_nothing():
    learner = Learner(TRIO, recurrent=True, critic="state")
    batch = learner.batch()
    batch.view.first["trio"][:, 0] = True, False, False
    expected = learner.findings(batch)
    batch.extras["memory"]["trio"][:, 0] *= -1
    assert_all_close(learner.findings(batch), expected, tolerance=0)


def test_groups_sample_different_noise_under_xla():
    trainer = shared_learner(TRIO).trainer

    @tf.function(jit_compile=True, autograph=False)
    def samples():
        return [tf.random.stateless_uniform([], trainer._noise_seed(k)) for k in range(3)]

    assert len(set(map(float, samples()))) == 3


def test_a_group_that_is_called_team_is_trained_like_any_other():
    def policy_gradients(name):
        learner = Learner(TeamSpec({name: TRIO.groups["trio"]}), critic="decentralised")
        return tree.flatten(learner.findings(learner.batch())[2])

    assert_all_close(policy_gradients("team"), policy_gradients("trio"))
