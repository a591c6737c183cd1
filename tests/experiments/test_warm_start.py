import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
import tree

import covey
from benchmarks.rig import rig
from covey.environments.profile import profile
from covey.environments.registry import EnvironmentSource
from covey.experiments import tensorflow_setup, warm_start
from covey.runs.checkpoints import CheckpointStore
from covey.runs.snapshots import SnapshotWriter
from tests.cli.commands import call, saved_steps
from tests.conformance.variants import small_builder, small_settings
from tests.environments import awkward
from tests.trainers.refer_in_numpy import under


class Team(awkward.Plain):
    def __init__(self, ids):
        super().__init__()
        self.possible_agents = ids


def new_trainer(*ids, agent="maddpg", factory=None, **settings):
    builder = small_builder(agent, **settings)
    builder.network_factory = factory
    facts = profile(EnvironmentSource(Team, {"ids": ids}), builder.needs_state)
    builder = builder.with_config(builder.resolve(facts, 1000))
    return builder.make_trainer(facts.spec, iter(()), seed=0)


def snapshot_of(trainer, path):
    facts = {"steps": 0, "environment": None, "env_args": {}, "groups": {}}
    SnapshotWriter(trainer.policy).write(path, facts)
    return path


def outputs(trainer, group):
    """Returns `[agent]`, when all of them see ones."""
    view = tree.map_structure(tf.ones_like, trainer.policy.spec.blank_view(1))
    return trainer.policy(view, {})[0][group].numpy()[0, :, 0]


@pytest.mark.parametrize("agent", ["maddpg", "mappo"])
def test_a_larger_team_takes_the_roles_of_a_smaller_one_in_turn(agent, tmp_path):
    small, large = new_trainer(0, 1, agent=agent), new_trainer(0, 1, 2, 3, 4, agent=agent)
    lines = warm_start.initialise(large, snapshot_of(small, tmp_path / "a"))
    roles = outputs(small, "agent")
    assert roles[0] != roles[1]
    np.testing.assert_allclose(outputs(large, "agent"), roles[[0, 1, 0, 1, 0]], atol=1e-6)
    assert f"loaded the policy of agent from {tmp_path / 'a'}" in lines


@pytest.mark.parametrize("learned", [False, True])
def test_a_policy_is_loaded_whether_or_not_its_deviation_was_learned(learned, tmp_path):
    old, new = (new_trainer(0, 1, agent="refer", learn_deviation=x) for x in (learned, not learned))
    warm_start.initialise(new, snapshot_of(old, tmp_path / "a"))
    np.testing.assert_array_equal(outputs(new, "agent"), outputs(old, "agent"))


def test_only_the_named_groups_are_loaded(tmp_path):
    old, new = new_trainer("red_0", "blue_0"), new_trainer("red_0", "blue_0")
    blue = outputs(new, "blue")
    lines = warm_start.initialise(new, {"red": snapshot_of(old, tmp_path / "a")})
    assert (outputs(new, "red"), outputs(new, "blue")) == (outputs(old, "red"), blue)
    assert "the policy of blue starts afresh" in lines


def test_a_transformer_is_loaded_whole_or_not_at_all(tmp_path):
    old, new, deeper = (new_trainer("red_0", "blue_0", agent="mat", blocks=x) for x in (1, 1, 2))
    path = snapshot_of(old, tmp_path / "a")
    with pytest.raises(covey.UsageError, match="cannot take the policy of the team"):
        warm_start.initialise(deeper, path)
    with pytest.raises(covey.UsageError, match="one RUN for all"):
        warm_start.initialise(new, {"red": path})
    warm_start.initialise(new, path)
    assert outputs(new, "red") == outputs(old, "red")


@pytest.mark.full
@pytest.mark.parametrize("chain", [tf.keras.Sequential, snt.Sequential])
def test_keras_layers_are_loaded_whatever_names_they_were_given(chain, tmp_path):
    def factory(role, group):
        layers = [tf.keras.layers.Dense(4) for _ in range(4)]
        return chain(layers) if role == "policy" else None

    old, new = (new_trainer(0, 1, factory=factory, shared_weights=False) for _ in range(2))
    warm_start.initialise(new, snapshot_of(old, tmp_path / "a"))
    for loaded in (new, new._target):
        np.testing.assert_array_equal(outputs(loaded, "agent"), outputs(old, "agent"))


def test_a_policy_of_another_shape_is_refused(tmp_path):
    path = snapshot_of(new_trainer(0, 1, policy_layers=(7,)), tmp_path / "a")
    with pytest.raises(covey.UsageError, match=r"policy of agent.*7.* there and .*32.* here"):
        warm_start.initialise(new_trainer(0, 1), path)


def test_a_run_gives_its_weights_and_nothing_else(stored_run, tmp_path):
    new = tmp_path / "new"
    flags = "--config", stored_run / "config.toml", "--env-arg=local_ratio=0.1", "--steps=10"
    status, _, err = call("train", *flags, "--init-from", stored_run, "--out", new)
    assert status == 0 and "loaded the policy of agent" in err and "loaded the critic of" in err
    old, taken = (CheckpointStore(x / "checkpoints").latest().arrays for x in (stored_run, new))
    old = {name.replace("/for_team/", "/group_team/"): x for name, x in old.items()}  # Of format 1.
    for name in (name for name in old if name.startswith("online/")):
        np.testing.assert_array_equal(taken[name], old[name])
        np.testing.assert_array_equal(taken[name.replace("online", "target", 1)], old[name])
    assert old["updates"] > 0 == taken["updates"] == taken["critic_optimiser/step"]
    assert saved_steps(new) == 10


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("maddpg", {"updates_per_call": 1}),
        pytest.param("maddpg", {"updates_per_call": 1, "replicas": 2}, marks=pytest.mark.full),
        pytest.param("trpo", {}, marks=pytest.mark.full),
    ],
)
def test_the_policy_waits_for_the_critic_and_then_gathers_speed(agent, settings):
    tensorflow_setup.configure(threads=1, replicas=settings.get("replicas", 1))
    env = "tests.environments.awkward:Plain"
    with rig(agent=agent, env=env, **small_settings(agent, **settings)) as parts:
        parts.fill(parts.table.rows_per_call)
        trainer, batches = parts.trainer, next(parts.trainer._batches)
    trainer.critic_warm_up, start = 10, trainer.save()

    def moves(updates):
        trainer.restore(start | {"updates": np.int64(updates)})
        trainer.learn_from(batches)
        moved = {name: np.ravel(x - start[name]) for name, x in trainer.save().items()}
        return [
            np.concatenate([*under(f"online/{x}/", moved).values()]) for x in ("policy", "critic")
        ]

    (held, critic), (half, _), (whole, _), (later, _) = map(moves, (10, 15, 20, 90))
    assert not held.any() and critic.any() and whole.any()
    np.testing.assert_allclose([2 * half, later], [whole, whole], rtol=1e-2, atol=1e-4)
