"""The tasks `matching` and `junction`."""

import numpy as np

from tests.environments.playing import make


def test_matching_pays_everyone_the_number_of_matches_and_terminates():
    task = make("matching", copies=2)
    targets = task.reset().observation["agent"].argmax(axis=-1)
    wrong = np.arange(16) >= np.array([[16], [5]])
    step = task.step({"agent": ((targets + wrong) % 4)[..., None]})
    assert step.reward["agent"].tolist() == [[16] * 16, [5] * 16]
    assert step.over.all() and not step.discount["agent"].any()
    assert (step.view.observation["agent"].argmax(axis=-1) != targets).any()


def test_junction_pays_only_if_exactly_one_car_goes():
    task = make("junction", copies=4)
    assert task.reset().observation["car"][0].tolist() == [[1, 0], [0, 1]]
    step = task.step({"car": np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[..., None]})
    assert step.reward["car"].tolist() == [[0, 0], [1, 1], [1, 1], [0, 0]]
    assert step.over.all() and not step.discount["car"].any()
