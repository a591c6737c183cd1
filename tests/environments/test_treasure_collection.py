"""What the comparison with mpe2 cannot show: costs, random draws and limits."""

import numpy as np
import pytest
import tree

from covey.environments.tasks.treasure_collection import NOTHING
from covey.errors import UsageError
from tests.environments.playing import make, play


def test_costs_count_the_touching_pairs_of_each_kind():
    task = make("treasure_collection", num_collectors=4, num_deposits=3, max_cycles=1)
    task.reset()
    task.world.position[0] = [0, 0.04, 0.08, 0.19, 0.01j, 0.15j, 0.31j]
    costs = task.step(task.spec.blank_actions(1)).extras["costs"]
    assert {name: (cost.tolist(), cost.dtype) for name, cost in costs.items()} == {
        "hunter_collision": ([3], np.float32),
        "bank_collision": ([1], np.float32),
    }


def test_a_treasure_returns_a_step_later_with_a_new_place_and_colour():
    task = make("treasure_collection", 1000, num_collectors=1, num_treasures=1)
    task.reset()
    task.world.position[:], task.world.landmarks[:], task.colour[:] = [0, 1, 2j], 0.07, 1
    step = task.step(task.spec.blank_actions(1000))
    assert step.reward["collector"] == pytest.approx(5 - 0.2)
    assert step.reward["deposit"][0] == pytest.approx([5 - 0.1, 5 - 0.2])
    assert not step.view.observation["collector"][..., -4:].any()
    task.load[:] = NOTHING
    step = task.step(task.spec.blank_actions(1000))
    assert (np.abs(task.world.landmarks) < 0.075).any() and (task.load == NOTHING).all()
    assert np.bincount(task.colour[:, 0]) == pytest.approx([500, 500], 0.1)
    places = task.world.landmarks.view(float)
    assert (places.min(), places.max()) == pytest.approx((-0.95, 0.95), abs=0.01)


def test_a_new_episode_has_empty_hunters_and_every_treasure():
    task = make("treasure_collection", copies=200, max_cycles=1)
    (step,) = play(task, 1)[1]
    assert step.reached.observation["collector"][..., 4:6].any()
    assert (task.load == NOTHING).all() and (task.colour != NOTHING).all()


def test_a_batch_steps_as_its_copies_do_alone():
    batch, single = (make("treasure_collection", n, with_state=True) for n in (12, 1))
    batch.reset()
    batch.world.position *= 0.15
    batch.world.landmarks *= 0.15
    start = [x.copy() for x in (batch.world.position, batch.world.landmarks, batch.colour)]
    together = batch.step(batch.spec.blank_actions(12))
    for copy, values in enumerate(zip(*start, strict=True)):
        single.reset()
        single.world.position[0], single.world.landmarks[0], single.colour[0] = values
        alone = single.step(single.spec.blank_actions(1))
        for ours, expected in zip(tree.flatten(together), tree.flatten(alone), strict=True):
            np.testing.assert_allclose(ours[copy], expected[0], 1e-6)


@pytest.mark.parametrize(
    ("copies", "arguments", "message"),
    [
        (1, {"num_collectors": 0}, "from 1 to 100"),
        (1, {"num_deposits": 7}, "from 1 to 6"),
        (1, {"num_treasures": 10**9}, "from 1 to 100"),
        (60_000, {"num_collectors": 98}, "at most 838 copies"),
    ],
)
def test_bad_sizes(copies, arguments, message):
    with pytest.raises(UsageError, match=message):
        make("treasure_collection", copies, **arguments)
