import numpy as np
import pytest
import tensorflow as tf

import covey
from covey.environments.adapters.pettingzoo_game import PettingZooGame
from tests.environments import awkward, habits
from tests.evaluation.untrained import write_snapshot

_BY_DEFAULT = (
    awkward.OddIds,
    awkward.NestedObservations,
    awkward.LopsidedBounds,
    awkward.WholeNumberBox,
    awkward.MaskInObservation,
    awkward.MixedActions,
)
FACTORIES = [
    factory if factory in _BY_DEFAULT else pytest.param(factory, marks=pytest.mark.full)
    for factory in (
        *awkward.EITHER_ACTIONS,
        *awkward.CONTINUOUS_ONLY,
        *awkward.DISCRETE_ONLY,
        *awkward.MIXED,
    )
    if factory is not awkward.as_aec
]


def actions_in_an_episode(policy, environment):
    """The environment raises if an action is illegal or outside its space."""
    observations, infos = environment.reset(seed=0)
    taken = []
    while environment.agents:
        taken.append(policy({agent: observations[agent] for agent in environment.agents}, infos))
        observations, *_, infos = environment.step(taken[-1])
    return taken


@pytest.mark.parametrize("factory", FACTORIES)
def test_it_plays_with_the_environments_own_dicts(factory, tmp_path):
    write_snapshot(tmp_path / "snapshot", factory)
    taken = actions_in_an_episode(covey.load_policy(tmp_path / "snapshot"), factory())
    assert len(taken) == (1 if factory is awkward.OneStep else awkward.LENGTH)


def test_an_action_has_its_spaces_own_structure_and_types(tmp_path):
    write_snapshot(tmp_path / "snapshot", awkward.NestedChoices)
    taken = actions_in_an_episode(covey.load_policy(tmp_path / "snapshot"), awkward.NestedChoices())
    action = taken[0]["agent_0"]
    assert [type(action["cue"]), *(x.dtype for x in action[7])] == [int, np.uint8, np.int8]

    model, there = tf.saved_model.load(str(tmp_path / "snapshot")), {"agent": np.ones((1, 2), bool)}
    legal = {"agent": np.tile(np.bool_([0, 1, 0, 0, 1, 1, 0, 0, 1, 0, 1, 0, 1]), (1, 2, 1))}
    found = model.act({"agent": tf.zeros([1, 2, 2])}, legal, there, there, {})["action"]["agent"]
    several, bits = found["7"]
    assert [x.numpy()[0, 0].tolist() for x in (several, bits, found["cue"])] == [
        [1, 2],
        [0, 1, 1],
        1,
    ]


def test_it_acts_for_agents_that_the_environment_makes_up(tmp_path):
    write_snapshot(tmp_path / "snapshot", habits.Traffic, {"uuids": True, "max_agents_at_once": 4})
    policy = covey.load_policy(tmp_path / "snapshot")
    taken = actions_in_an_episode(policy, habits.Traffic(uuids=True, length=30))
    assert [len(actions) for actions in taken] == [1, 2] + [4] * 28


@pytest.fixture(scope="module")
def recurrent(tmp_path_factory):
    path = tmp_path_factory.mktemp("recurrent") / "snapshot"
    write_snapshot(path, awkward.Plain, memory_size=4)
    return covey.load_policy(path)


def test_an_agent_that_only_waits_keeps_its_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(PettingZooGame, "agents_wait", True)
    write_snapshot(tmp_path / "snapshot", awkward.Plain, memory_size=4)
    policy, both = covey.load_policy(tmp_path / "snapshot"), {"agent_0": [1, 1], "agent_1": [0, 1]}
    expected = [policy(both) for _ in range(3)][-1]
    policy.reset()
    assert [[*policy(x)] for x in (both, {"agent_0": [1, 1]})] == [[*both], ["agent_0"]]
    assert policy(both) == expected


def test_it_remembers_until_it_is_reset_or_an_agent_leaves(recurrent):
    both = {"agent_0": [1.0, 1.0], "agent_1": [1.0, 1.0]}
    recurrent.reset()
    first, second = recurrent(both), recurrent(both)
    assert first["agent_0"] != second["agent_0"]
    recurrent({"agent_0": [1.0, 1.0]})
    after_absence = recurrent(both)
    assert after_absence["agent_1"] == first["agent_1"]
    assert after_absence["agent_0"] != first["agent_0"]
    recurrent.reset()
    assert recurrent(both) == first


@pytest.mark.parametrize(
    ("observations", "error", "message"),
    [
        (np.zeros(2), covey.UsageError, "by agent, as in {'agent_0': observation}"),
        ({"agent_2": [0, 0]}, covey.UsageError, "unknown agent 'agent_2'"),
        ({"agent_0": [0, 0, 0]}, covey.UsageError, r"has shape \(3,\)"),
        ({"agent_0": [0, np.nan]}, covey.NonFiniteError, "'agent_0' nan in its observation"),
    ],
)
def test_what_it_cannot_act_on(recurrent, observations, error, message):
    with pytest.raises(error, match=message):
        recurrent(observations)
