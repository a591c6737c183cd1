import numpy as np
import pytest

import covey
from tests.environments import awkward
from tests.evaluation.untrained import write_snapshot

_BY_DEFAULT = (
    awkward.OddIds,
    awkward.NestedObservations,
    awkward.LopsidedBounds,
    awkward.WholeNumberBox,
    awkward.MaskInObservation,
)
FACTORIES = [
    factory if factory in _BY_DEFAULT else pytest.param(factory, marks=pytest.mark.full)
    for factory in (*awkward.EITHER_ACTIONS, *awkward.CONTINUOUS_ONLY, *awkward.DISCRETE_ONLY)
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


@pytest.fixture(scope="module")
def recurrent(tmp_path_factory):
    path = tmp_path_factory.mktemp("recurrent") / "snapshot"
    write_snapshot(path, awkward.Plain, memory_size=4)
    return covey.load_policy(path)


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
