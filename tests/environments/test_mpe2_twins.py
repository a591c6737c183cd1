"""The built-in twins of mpe2's tasks, step for step against it."""

import importlib
import pkgutil

import mpe2
import numpy as np
import pytest
import tree
from mpe2.collect_treasure import collect_treasure

from covey.environments.random_play import random_actions
from covey.environments.tasks.particles import Body, Particles
from covey.environments.tasks.treasure_collection import NOTHING
from tests.environments.playing import make


def pair(task, **arguments):
    """Returns our task and mpe2's, in the same state, and mpe2's opening view."""
    (name,) = (m.name for m in pkgutil.iter_modules(mpe2.__path__) if f"{task}_v" in m.name)
    outside = importlib.import_module(f"mpe2.{name}").parallel_env(**arguments)
    theirs = make(lambda: outside, with_state=True)
    ours = make(task, with_state=True, **arguments)
    ours.reset()
    opening = theirs.reset()
    world = outside.unwrapped.world
    ours.world.position[0] = [complex(*a.state.p_pos) for a in world.agents if a.movable]
    ours.world.landmarks[0] = [complex(*mark.state.p_pos) for mark in world.landmarks]
    if task == "speaker_listener":
        ours.goal[0] = world.landmarks.index(world.agents[0].goal_b)
    return ours, theirs, opening


def assert_close(first, second):
    tree.map_structure(lambda a, b: np.testing.assert_allclose(a, b, 1e-6, 1e-6), first, second)


@pytest.mark.parametrize("continuous", [True, False])
@pytest.mark.parametrize(
    ("task", "arguments"),
    [
        ("speaker_listener", {}),
        ("spread", {}),
        ("spread", {"N": 1}),
        ("spread", {"N": 9, "local_ratio": 0.2, "max_cycles": 40}),
    ],
)
def test_an_episode_matches(task, arguments, continuous):
    ours, theirs, opening = pair(task, continuous_actions=continuous, **arguments)
    assert ours.spec == theirs.spec
    assert ours.time_limit == theirs.time_limit
    assert_close(ours.observe(), opening.observation)
    rng, collided = np.random.default_rng(0), False
    for _ in range(ours.time_limit):
        actions = random_actions(ours.spec, opening, rng)
        our_step, their_step = ours.step(actions), theirs.step(actions)
        assert_close(our_step._replace(view=()), their_step._replace(view=()))
        collided |= ours.world.touching().any()
    assert our_step.over[0]
    assert collided or arguments.get("N") != 9


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"continuous_actions": True, "num_collectors": 4, "num_deposits": 3, "num_treasures": 9},
        {"num_collectors": 2, "num_deposits": 1, "num_treasures": 1},
    ],
)
def test_treasure_collection_matches(arguments):
    outside = collect_treasure.parallel_env(max_cycles=100, **arguments)
    theirs = make(lambda: outside, with_state=True)
    ours = make("treasure_collection", with_state=True, **arguments)
    assert (ours.spec, ours.time_limit) == (theirs.spec, theirs.time_limit)
    ours.reset()
    opening, world = theirs.reset(), outside.unwrapped.world
    # Crowded together, even random agents pick up, deliver and collide.
    for entity in world.entities:
        entity.state.p_pos *= 0.1
    ours.world.position[0] = [complex(*agent.state.p_pos) for agent in world.agents]
    ours.world.landmarks[0] = [complex(*mark.state.p_pos) for mark in world.landmarks]
    ours.colour[0] = [mark.type for mark in world.landmarks]

    def place_as_mpe2_did(chosen):
        for i in np.flatnonzero(chosen[0]):
            ours.world.landmarks[0, i] = complex(*world.landmarks[i].state.p_pos)
            ours.colour[0, i] = world.landmarks[i].type

    # The two draw their random numbers differently, so ours is given mpe2's.
    ours._place_treasures = place_as_mpe2_did
    rng, pick_ups, deliveries = np.random.default_rng(0), 0, 0
    for _ in range(40):
        actions, loaded = random_actions(ours.spec, opening, rng), (ours.load != NOTHING).sum()
        their_step = theirs.step(actions)
        our_step = ours.step(actions)
        assert_close(our_step._replace(view=(), extras={}), their_step._replace(view=(), extras={}))
        taken = (ours.colour == NOTHING).sum()
        pick_ups += taken
        deliveries += loaded + taken - (ours.load != NOTHING).sum()
    assert pick_ups and deliveries


@pytest.mark.parametrize("task", ["spread", "speaker_listener"])
def test_the_default_is_mpe2_with_continuous_actions(task):
    assert make(task).spec == make(f"pettingzoo:mpe2/simple_{task}", continuous_actions=True).spec


def test_a_new_episode_starts_at_rest_and_in_silence():
    task = make("speaker_listener", copies=300, max_cycles=1)
    task.reset()
    actions = random_actions(task.spec, task.spec.blank_view(300), np.random.default_rng(0))
    seen = task.step(actions).view.observation["listener"][:, 0]
    assert not seen[:, :2].any() and not seen[:, -3:].any()
    assert np.bincount(task.goal) == pytest.approx([100] * 3, abs=30)
    for axis in (task.world.position.real, task.world.landmarks.imag):
        assert (axis.min(), axis.max()) == pytest.approx((-1, 1), abs=0.03)


def test_unlike_bodies_with_top_speeds_move_as_in_mpe2():
    from mpe2._mpe_utils.core import Agent, World

    bodies = [Body(0.1, 3.0, 1.0), Body(0.05, 4.0, 1.3)]
    ours, theirs = Particles(1, bodies, 1), World()
    ours.position[0] = [0, 0.1 + 0.05j]
    for body, point in zip(bodies, ours.position[0], strict=True):
        agent = Agent()
        agent.size, agent.max_speed, agent.silent = body.radius, body.top_speed, True
        agent.state.p_pos, agent.state.p_vel = np.array([point.real, point.imag]), np.zeros(2)
        agent.action.u = body.acceleration * np.ones(2)
        theirs.agents.append(agent)
    for _ in range(15):
        ours.move(np.full((1, 2), 1 + 1j))
        theirs.step()
    assert_close(ours.position[0], np.array([complex(*a.state.p_pos) for a in theirs.agents]))
    assert np.abs(ours.velocity[0]) == pytest.approx([1.0, 1.3])


def test_discs_on_the_same_spot_stay_finite():
    world = Particles(1, [Body(0.15)] * 2, 1)
    world.move(np.array([[1, -1]], complex))
    assert world.velocity.tolist() == [[0.5, -0.5]]
