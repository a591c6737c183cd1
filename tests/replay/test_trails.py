import functools

import numpy as np

from covey.replay.adders import NStepAdder, blank_rows
from tests.replay.episodes import TEAM, Turn, stored_pieces


def test_a_trail_holds_each_step_of_its_row_and_then_zeros():
    first = [Turn(n, {"a": 0}, over=n == 4, terminated="a" * (n == 4)) for n in range(1, 7)]
    second = [Turn(n, {"a": 0}) for n in range(11, 17)]
    make_adder = functools.partial(NStepAdder, n_step=3, discount=0.5, trails=["label"])
    blank_row = blank_rows(TEAM, 1, {"label": np.zeros((1, 1, 3), np.int32)})
    pieces = stored_pieces(make_adder, blank_row, [first, second], writes=(2, 3))
    trails = np.concatenate([piece["extras/label"][:, 0] for piece in pieces])
    assert sorted(trails.tolist()) == [
        *([1, 2, 3], [2, 3, 4], [3, 4, 0], [4, 0, 0], [5, 6, 0], [6, 0, 0]),
        *([11, 12, 13], [12, 13, 14], [13, 14, 15], [14, 15, 16], [15, 16, 0], [16, 0, 0]),
    ]
