import numpy as np
import pytest

from covey.environments.random_play import random_actions
from covey.errors import UsageError
from tests.environments.playing import make, play


def test_two_steps_of_three_pairs():
    task = make("rover_tower", pairs=3)
    task.reset()
    task.tower_of[0], task.rover_of[0], task.goal[0] = [1, 2, 0], [2, 0, 1], [5, 0, 0]
    task.world.position[0] = [0, 0.41, 0.42]  # Solid rovers would push each other.
    task.world.landmarks[0, [0, 5]] = [0, 1j]
    actions = {"rover": np.int32([[[4], [0], [0]]]), "tower": np.int32([[[3], [0], [4]]])}
    step = [task.step(actions) for _ in range(2)][-1]
    rewards = [-(0.9775**2), 10 - 0.1681, -0.1764]
    assert step.reward["rover"][0] == pytest.approx(rewards)
    assert step.reward["tower"][0] == pytest.approx([rewards[2], rewards[0], rewards[1]])
    rovers = [
        [0, 1, 0, 1, 0, 0, 0, 0, 0, 0.0225, 0, 0.39375],
        [0, 0, 1, 0, 0, 0, 0, 1, 0.41, 0, 0, 0],
        [1, 0, 0, 0, 0, 0, 1, 0, 0.42, 0, 0, 0],
    ]
    towers = [[0, 0, 1, 0.42, 0, 0, 0], [1, 0, 0, 0, 0.0225, 0, 1], [0, 1, 0, 0.41, 0, 0, 0]]
    assert step.view.observation["rover"][0] == pytest.approx(np.array(rovers))
    assert step.view.observation["tower"][0] == pytest.approx(np.array(towers))


def test_every_episode_pairs_anew_and_starts_in_silence():
    task = make("rover_tower", copies=2400, max_cycles=1)
    opening, (step,) = play(task, 1)
    rovers, towers = step.view.observation["rover"], step.view.observation["tower"]
    assert (rovers.shape[1:], towers.shape[1:], task.cooperative) == ((4, 13), (4, 8), False)
    assert step.view.present["rover"].all() and not rovers[..., 4:9].any()
    assert (rovers[..., :4] == towers[..., :4].swapaxes(1, 2)).all()
    assert (rovers[..., :4].argmax(-1) == task.tower_of).all()
    assert np.unique(task.tower_of, axis=0, return_counts=True)[1] == pytest.approx([100] * 24, 0.4)
    assert np.bincount(task.goal.ravel()) == pytest.approx([1600] * 6, 0.1)
    kept = opening.observation["rover"][..., :4].argmax(-1) == task.tower_of
    assert kept.mean() == pytest.approx(0.25, abs=0.03)


def test_the_number_of_pairs_and_their_slots_are_uniform():
    task = make("rover_tower", copies=3000, min_pairs=2)
    present = task.reset().present
    assert np.bincount(present["rover"].sum(1)) == pytest.approx([0, 0, 1000, 1000, 1000], 0.1)
    assert (np.take_along_axis(present["tower"], task.tower_of, 1) == present["rover"]).all()
    for mask in present.values():
        assert mask.mean(0) == pytest.approx([0.75] * 4, abs=0.03)


def test_the_actions_of_absent_agents_may_be_anything():
    plain, abused = (make("rover_tower", copies=20, min_pairs=1, max_cycles=3) for _ in range(2))
    view, rng = plain.reset(), np.random.default_rng(0)
    abused.reset()
    for _ in range(7):
        actions = random_actions(plain.spec, view, rng)
        wild = {name: np.where(view.present[name][..., None], a, 99) for name, a in actions.items()}
        step = plain.step(actions)
        np.testing.assert_equal(abused.step(wild), step)
        view = step.view


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pairs": 101}, "from 1 to 100"),
        ({"min_pairs": 5}, "min_pairs = 5: it should be a whole number from 1 to 4"),
        ({"min_pairs": 0}, "from 1 to 4"),
        ({"min_pairs": "two"}, "whole number"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(UsageError, match=message):
        make("rover_tower", **arguments)
