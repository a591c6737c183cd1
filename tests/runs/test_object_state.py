import collections
import json
import logging
import random

import numpy as np
import pytest
import tensorflow as tf

from covey.runs import object_state
from covey.runs.array_files import read_arrays, write_arrays
from covey.types import View


def counter():
    count = 0

    def next_count():
        nonlocal count
        count += 1
        return count

    return next_count


class World:
    def __init__(self, token="old"):
        self.token, self.log = token, logging.getLogger("world")
        self.buffer = np.zeros((2, 4))
        self.left = self.buffer[:, :2]
        self.generators = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
        self.recent = collections.deque(maxlen=2)
        self.owed = collections.defaultdict(float)
        self.count, self.weight, self.itself, self.last = counter(), tf.Variable(1.0), self, None

    def step(self):
        self.left += sum(generator.random() for generator in self.generators)
        self.last = np.float32(self.buffer.sum() * self.count())
        self.recent.append(View({"a": self.buffer.copy()}, {}, {}, {}))
        self.owed[np.int64(len(self.owed) % 3)] += float(self.weight.assign_add(1))
        return self.last, [x.observation["a"].tolist() for x in self.recent], dict(self.owed)


def test_a_new_object_goes_on_as_the_stored_one_does_and_keeps_its_own_text(tmp_path):
    first, second = World(), World(token="new")
    for _ in range(4):
        first.step()
    write_arrays(tmp_path / "state.npz", object_state.captured({"world": first}))
    object_state.restore({"world": second}, read_arrays(tmp_path / "state.npz"))
    assert type(second.last) is np.float32 and second.itself is second and second.token == "new"
    assert [second.step() for _ in range(3)] == [first.step() for _ in range(3)]
    assert b"old" not in (tmp_path / "state.npz").read_bytes()


def test_an_object_that_has_gained_an_attribute_does_not_fit():
    arrays, newer = object_state.captured({"world": World()}), World()
    newer.age = 0
    with pytest.raises(object_state.MismatchError):
        object_state.restore({"world": newer}, arrays)


@pytest.mark.parametrize(
    "name", ["subprocess:Popen", "this:anything", "covey.errors:difflib.Differ"]
)
def test_a_stored_name_builds_nothing_foreign(name):
    outline = json.dumps(["dict", 0, ["it", ["object", 1, name, {}]]]).encode()
    root = {"it": None}
    with pytest.raises(object_state.MismatchError):
        object_state.restore(root, {"outline": np.frombuffer(outline, np.uint8)})
    assert root == {"it": None}
