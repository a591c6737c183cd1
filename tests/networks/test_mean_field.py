"""The mean action that the utilities of mean-field Q read."""

import functools

import numpy as np
import pytest
import tensorflow as tf
import tree

from covey.agents import mfq
from covey.environments.profile import profile
from covey.environments.registry import EnvironmentSource
from covey.errors import UsageError
from covey.specs import ArraySpec, DiscreteAction, GroupSpec, TeamSpec
from tests.environments import awkward
from tests.trainers.rollout_networks_in_numpy import one_hot

PREVIOUS = [[0], [1], [1], [2]]
THIRD = 1 / 3


def read(previous=PREVIOUS, choices=(3,), absent=(), first=(), places=0, **settings):
    """Returns what the torso reads after the observation, `[agent, feature]`, of agents 0 to 3.

    `places` are the `[agent, 2]` second and fourth numbers of the flattened observations.
    """
    action = DiscreteAction((len(choices),), choices, (0,) * len(choices))
    observation = {"own": ArraySpec((2,)), "seen": ArraySpec((2, 1))}
    spec = TeamSpec({"herd": GroupSpec(("0", "1", "2", "3"), observation, action)})
    policy = mfq.Builder(mfq.Config(policy_layers=(2,), **settings)).make_policy(spec)
    view, numbers = spec.blank_view(1, 1), 100.0 * np.arange(16).reshape(4, 4)
    numbers[:, [1, 3]] = places
    view.observation["herd"]["own"][:] = numbers[:, :2]
    view.observation["herd"]["seen"][:] = numbers[:, 2:, None]
    view.present["herd"][:] = ~np.isin(range(4), absent)
    view.first["herd"][:] = np.isin(range(4), first)
    memory = {"herd": np.float32(one_hot(np.array([previous]), choices))}
    view, memory = tree.map_structure(tf.constant, (view, memory))
    policy.update_statistics(view)  # Distances are in the environment's units all the same.
    inputs = policy.inputs(view, memory)["herd"]
    return policy.groups["herd"].torso_inputs(tf.zeros([1, 1, 4, 0]), inputs)[0, 0].numpy()


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_by_default_it_is_the_mean_previous_action_of_all_the_others():
    assert_close(3 * read(), [[0, 2, 1], [1, 1, 1], [1, 1, 1], [1, 2, 0]])


def test_each_choice_of_an_action_has_its_own_mean():
    found = read([[0, 2], [1, 2], [1, 0], [0, 1]], choices=(2, 3))
    assert_close(3 * found[[0, 2]], [[1, 2, 1, 1, 1], [2, 1, 0, 1, 2]])


def test_an_agents_own_previous_action_comes_before_it_if_that_is_asked_for():
    assert_close(read(previous_action=True)[3], [0, 0, 1, THIRD, 2 * THIRD, 0])


@pytest.mark.parametrize("settings", [{}, {"position": (1, 3), "radius": 1.0}])
def test_the_absent_and_those_who_have_yet_to_act_do_not_count(settings):
    assert_close(read(absent=[1], **settings)[0], [0, 0.5, 0.5])
    assert_close(read(first=[3], **settings)[1], [0.5, 0.5, 0])


def test_it_is_zero_at_a_reset_and_for_an_agent_that_is_alone():
    assert not read(first=range(4)).any()
    assert not read(absent=[1, 2, 3])[0].any()


def test_an_agent_that_arrives_in_mid_episode_sees_what_its_neighbours_last_did():
    assert_close(read(first=[3], previous_action=True)[3], [0, 0, 0, THIRD, 2 * THIRD, 0])


def test_listed_neighbours_need_not_be_mutual_and_never_include_the_agent_itself():
    found = read(neighbours={"0": ("1", "3"), "1": (0, 1), "2": ()})
    assert_close(found, [[0, 0.5, 0.5], [1, 0, 0], [0, 0, 0], [0, 0, 0]])


# 0 and 1 are just 5 apart, and 1 and 2 nearer. 2 is within 5 of 0 along each axis, but not in all.
NEAR = {"places": [[0, 0], [3, 4], [4, 4], [-20, 0]], "position": (1, 3), "radius": 5.0}


def test_with_a_position_neighbours_are_those_within_the_radius():
    assert_close(read(**NEAR), [[0, 1, 0], [0.5, 0.5, 0], [0, 1, 0], [0, 0, 0]])


def test_with_both_a_neighbour_is_listed_and_near():
    found = read(neighbours={"0": ("2", "3"), "1": ("0", "3")}, **NEAR)
    assert_close(found[:2], [[0, 0, 0], [1, 0, 0]])


@functools.cache
def unlike_groups():
    """agent_0 and agent_2 see two numbers, and agent_1 sees more."""
    source = EnvironmentSource(awkward.UnlikeNamesakes, {"continuous_actions": False})
    return profile(source, with_state=False)


def resolved(**settings):
    return mfq.Builder(mfq.Config(**settings)).resolve(unlike_groups(), steps=1000)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"neighbours": {"agent_0": ("agent_9",)}}, "agent in neighbours: 'agent_9'"),
        ({"neighbours": {"agent_9": ()}}, "agent in neighbours: 'agent_9'"),
        ({"neighbours": {"agent_0": ("agent_1",)}}, "'agent_1' cannot be a neighbour of 'agent_0'"),
        ({"position": (0, 2), "radius": 1.0}, "place 2, .* has places 0 to 1"),
    ],
)
def test_neighbourhoods_that_do_not_fit_the_team_are_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        resolved(**settings)


def test_a_neighbour_of_the_same_group_and_the_last_place_of_an_observation_are_accepted():
    assert resolved(neighbours={"agent_0": ("agent_2",)}, position=(1,), radius=1.0).radius == 1


@pytest.mark.parametrize("settings", [{"position": (0, 1)}, {"radius": 2.0}])
def test_a_position_and_a_radius_go_together(settings):
    with pytest.raises((UsageError, ValueError), match="position and radius go together"):
        mfq.Config(**settings)
