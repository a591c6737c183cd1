"""Files take and give the environment's own units, whatever its spaces are."""

import functools

import numpy as np
import pytest
import sonnet as snt
import tensorflow as tf
from gymnasium import spaces

import covey
from covey.environments.conversion import seats_of
from covey.environments.registry import EnvironmentSource
from covey.networks.heads import stochastic_head
from covey.networks.mat import TransformerPolicy
from covey.runs.signatures import Signature
from tests.cli.commands import CHECKOUT
from tests.environments import awkward
from tests.evaluation.untrained import write_snapshot
from tests.exporting.files import (
    SUFFIXES,
    assert_plays_as_load_policy,
    full,
    recurrent,
    run_file,
    snapshot_with,
    with_torso,
)

BY_DEFAULT = {(awkward.MixedActions, True, ".onnx"), (awkward.Images, False, ".tflite")}


class OddKeys(awkward.Plain):
    possible_agents = ("Сторож_0", "Сторож_1")

    def observation_space(self, agent):
        box = spaces.Box(-9, 9, (2,))
        return spaces.Dict({"Größe": box, "a b": box, "a-b": spaces.Tuple([box]), "A/B": box})

    def observe(self, agent):
        seen = super().observe(agent)
        return {"Größe": seen, "a b": -seen, "a-b": (seen + 1,), "A/B": seen - 1}


def cases():
    kinds = {
        True: (*awkward.CONTINUOUS_ONLY, *awkward.MIXED, awkward.AllAtOnce, OddKeys),
        False: (*awkward.DISCRETE_ONLY, *awkward.EITHER_ACTIONS),
    }
    for continuous, factories in kinds.items():
        for factory in (x for x in factories if x is not awkward.as_aec):
            for case in ((factory, continuous, suffix) for suffix in SUFFIXES):
                yield case if case in BY_DEFAULT else full(*case)


@pytest.mark.parametrize(("factory", "continuous", "suffix"), cases())
def test_a_recurrent_policy_plays_an_episode(factory, continuous, suffix, tmp_path):
    snapshot, path, rng = tmp_path / "snapshot", tmp_path / f"a{suffix}", np.random.default_rng(0)

    def fill(name, weight):
        return weight + rng.normal(0, 0.2, weight.shape)

    write_snapshot(snapshot, factory, {"continuous_actions": continuous}, 4, fill)
    about = covey.export(snapshot, path, episodes=2)
    assert_plays_as_load_policy(snapshot, path, about, factory(continuous))


def names_of(factory, agent=None):
    team = EnvironmentSource(factory, {}).make(1, seed=0).spec
    signature = Signature(team, {}, sample=True, seat=agent and seats_of(team)[agent])
    return [x.name for x in signature.inputs + signature.outputs]


def test_names_follow_the_group_the_field_and_the_keys():
    assert names_of(awkward.NestedChoices) == [
        *("agent_observation", "agent_legal", "agent_present", "agent_gumbel_noise"),
        *("agent_action_7_0", "agent_action_7_1", "agent_action_cue", "agent_probabilities"),
    ]


def test_names_are_identifiers_and_no_two_are_alike():
    assert names_of(OddKeys, "Сторож_1") == [
        *("observation_a_b", "observation_grosse", "observation_a_b_2", "observation_a_b_0"),
        *("normal_noise", "action"),
    ]
    assert all(x.isascii() and x.isidentifier() for x in names_of(OddKeys))


@pytest.mark.full
def test_a_float64_box_holds_its_actions_at_the_bounds(tmp_path):
    def saturated(name, weight):
        return np.full(weight.shape, 50) * [1, -1, 1, -1] if "head/b" in name else weight

    write_snapshot(tmp_path / "snapshot", awkward.LopsidedBounds, fill=saturated)
    covey.export(tmp_path / "snapshot", tmp_path / "a.onnx", agent="agent_1")
    (action,) = run_file(tmp_path / "a.onnx", observation=np.ones((1, 2), "f4"))["action"]
    assert action.dtype == np.float64 and action in awkward.LopsidedBounds().action_space("")


@pytest.mark.full
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_action_may_lie_far_from_its_one_bound(suffix, tmp_path):
    def far(name, weight):
        return np.full(weight.shape, 500 * ("head/b" in name))

    write_snapshot(tmp_path / "snapshot", awkward.UnboundedActions, fill=far)
    covey.export(tmp_path / "snapshot", path := tmp_path / f"a{suffix}", agent="agent_0")
    (action,) = run_file(path, observation=np.ones((1, 2), "f4"))["action"]
    np.testing.assert_allclose(action, [500, 4, 503, -502, 500])


@pytest.mark.full
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_that_samples_draws_by_its_probabilities(suffix, tmp_path):
    run, path = CHECKOUT / "tests/stored/version-3-competition/nfsp", tmp_path / f"a{suffix}"
    about = covey.export(run, path, agent="player_0")
    assert about["sample"]  # As its run scored it.
    shapes = {x["name"]: [4000, *x["shape"][1:]] for x in about["inputs"]}
    noise = np.random.default_rng(0).gumbel(size=shapes["gumbel_noise"]).astype("f4")
    seen = {"observation": np.zeros(shapes["observation"], "f4")}
    seen["legal"] = np.ones(shapes["legal"], bool)
    found = run_file(path, **seen, gumbel_noise=noise)
    probabilities = found["probabilities"][0]
    assert probabilities.min() > 0.05
    np.testing.assert_allclose(np.bincount(found["action"]) / 4000, probabilities, atol=0.03)
    assert not covey.export(run, path, agent="player_0", sample=False)["sample"]
    assert (run_file(path, **seen)["action"] == probabilities.argmax()).all()


@pytest.mark.full
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("factory", [awkward.MixedActions, awkward.NestedBoxes])
def test_normal_noise_moves_the_numbers(factory, suffix, tmp_path):
    make_policy = functools.partial(recurrent, head=stochastic_head)
    snapshot = snapshot_with(tmp_path / "snapshot", factory, make_policy)
    agent, path = factory.possible_agents[0], tmp_path / f"a{suffix}"
    about = covey.export(snapshot, path, agent=agent, sample=True)
    inputs = {x["name"]: np.ones([2, *x["shape"][1:]], x["dtype"]) for x in about["inputs"]}
    inputs["normal_noise"][0] = -1
    name = next(x["name"] for x in about["outputs"] if x["dtype"] == "float32")
    lower, higher = run_file(path, **inputs)[name]
    assert lower < higher


class Branching(snt.Module):
    """A user's network with a branch, a loop, and tensors of many axes."""

    def __init__(self):
        super().__init__()
        self.linear, self.gain = snt.Linear(8), tf.Variable(0.5)

    def __call__(self, rows):
        hidden = self.linear(rows)
        hidden = tf.cond(tf.reduce_max(hidden) < 1e9, lambda: tf.tanh(hidden), lambda: hidden)
        _, hidden = tf.while_loop(
            lambda i, _: i < 3, lambda i, x: (i + 1, x + self.gain * tf.sin(x)), (0, hidden)
        )
        cube = tf.reshape(hidden, [-1, 2, 1, 2, 2])
        return (cube[:, ::-1, ..., None, :] * cube[..., None])[:, -1]


@pytest.mark.full
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_users_network_with_control_flow(suffix, tmp_path):
    snapshot = snapshot_with(tmp_path / "snapshot", awkward.Plain, with_torso(Branching))
    about = covey.export(snapshot, path := tmp_path / f"a{suffix}")
    assert_plays_as_load_policy(snapshot, path, about, awkward.Plain())


class Crowd(awkward.MaskInInfo):
    """Enough for attention by matrix products, in two groups. The last one sees a large image."""

    possible_agents = (*(f"agent_{i}" for i in range(17)), "camera")

    def observation_space(self, agent):
        image = spaces.Box(0, 255, (3, 50, 42), np.uint8)
        return image if agent == "camera" else super().observation_space(agent)

    def observe(self, agent):
        image = self.rng.integers(256, size=(3, 50, 42), dtype=np.uint8)
        return image if agent == "camera" else super().observe(agent)

    def joins(self, agent):
        return self.time == 0

    def terminates(self, agent):
        return (agent, self.time) == ("agent_3", 2)


@pytest.mark.full
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_transformer_over_a_crowd(suffix, tmp_path):
    def make_policy(spec):
        sizes = {"width": 8, "heads": 2, "blocks": 2, "layers": [8]}
        return TransformerPolicy(spec, identity=True, shared_weights=False, **sizes)

    snapshot = snapshot_with(tmp_path / "snapshot", Crowd, make_policy, continuous_actions=False)
    about = covey.export(snapshot, tmp_path / f"a{suffix}", sample=True, episodes=2)
    assert about["check"]["actions"] == 2 * (17 * awkward.LENGTH + 2)
