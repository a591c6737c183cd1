import contextlib
import ctypes
import os

import numpy as np
import psutil
import pytest
import tree

from covey import import_paths
from covey.environments.adapters.factories import GameMaker, numeric_arguments
from covey.environments.adapters.independence import Independence
from covey.environments.adapters.workers import call
from covey.environments.registry import EnvironmentSource
from covey.errors import NodeError, UsageError
from tests.environments import awkward
from tests.environments.playing import play


class Failing(awkward.Plain):
    def __init__(self, how):
        super().__init__()
        self.how = how

    def step(self, actions):
        if self.time == 2:
            self.fail_now()
        return super().step(actions)

    def fail_now(self):
        if self.how == "exits":
            os._exit(7)
        if self.how == "crashes":
            ctypes.string_at(0)
        raise KeyError("the simulator's own words")


class RareNumber(awkward.MaskInInfo):
    def info(self, agent):
        return super().info(agent) | ({"rare": self.time} if self.cue else {})


def pooled(factory, workers, **arguments):
    source = EnvironmentSource(factory, arguments, independence=Independence())
    return contextlib.closing(source.make(3, seed=5, with_state=True, workers=workers))


def test_workers_change_no_result_and_end_with_the_pool():
    before, played = set(psutil.Process().children()), []
    for workers in (0, 2):
        with pooled(RareNumber, workers) as environment:
            played.append(tree.flatten_with_path(play(environment, 14)))
            assert len(set(psutil.Process().children()) - before) == workers
    assert set(psutil.Process().children()) <= before
    for (path, alone), (other_path, shared) in zip(*played, strict=True):
        assert path == other_path
        np.testing.assert_array_equal(alone, shared)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("raises", "(?s)in fail_now.*KeyError: .the simulator's own words"),
        ("exits", "exited with status 7"),
        ("crashes", r"(?s)signal 11 \(Segmentation fault\).*in fail_now"),
    ],
)
def test_a_worker_that_fails_says_where(how, message):
    with pooled(Failing, 1, how=how) as environment, pytest.raises(NodeError, match=message):
        play(environment, 4)


def test_a_refusal_in_a_worker_stays_one():
    refused = pytest.raises(UsageError, match=awkward.REFUSED[awkward.WrongShape])
    with pooled(awkward.WrongShape, 1) as environment, refused:
        play(environment, 4)


def test_a_worker_runs_the_code_that_was_loaded_and_not_a_later_edit(tmp_path):
    (tmp_path / "edited_helper.py").write_text("def make(loaded=1): pass")
    (tmp_path / "user.py").write_text("from edited_helper import make")
    maker = GameMaker(import_paths.load(f"{tmp_path}/user.py:make"))
    (tmp_path / "edited_helper.py").write_text("def make(edited=22): pass")
    assert call(numeric_arguments, maker, fresh=True) == {"loaded"}
