import functools

import numpy as np
import tree

from covey.replay.adders import NStepAdder, blank_rows, make_record, n_step_rows
from covey.types import ENTROPY
from tests.environments.playing import make, play
from tests.environments.test_outcomes import Discounting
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


def test_a_step_that_the_environment_discounts_has_a_row_to_itself():
    environment = make(functools.partial(Discounting, (1, 1, 0.5, 1, 0, 1, 1, 0)))
    view, steps = play(environment, 8)
    views, actions = [view, *(step.view for step in steps)], environment.spec.blank_actions(1)
    records = [make_record(views[t], actions, steps[t], {"t": np.int32([t + 1])}) for t in range(8)]
    history = tree.map_structure(lambda *parts: np.stack(parts), *records)
    rows = n_step_rows(history, num_starts=8, n_step=3, gamma=0.5, trails=["t"])
    trails = [[t for t in trail if t] for trail in rows.extras["t"][:, 0].tolist()]
    assert trails == [[1, 2], [2], [3], [4], [5], [6, 7, 8], [7, 8], [8]]
    assert rows.discount["agent"].ravel().tolist() == [0.5, 1, 0.5, 1, 0, 0, 0, 0]


def test_a_row_sums_the_entropy_of_its_later_steps_as_it_does_their_rewards():
    environment = make(functools.partial(Discounting, (1, 0.5, 1, 1, 1)))
    view, steps = play(environment, 5)
    views, actions = [view, *(step.view for step in steps)], environment.spec.blank_actions(1)
    extras = [{ENTROPY: {"agent": np.float32([[10**t]])}} for t in range(5)]
    records = [make_record(views[t], actions, steps[t], extras[t]) for t in range(5)]
    history = tree.map_structure(lambda *parts: np.stack(parts), *records)
    rows = n_step_rows(history, num_starts=5, n_step=3, gamma=0.5)
    assert rows.extras[ENTROPY]["agent"].ravel().tolist() == [
        5 + 12.5,
        25 + 125,
        500 + 2500,
        5000,
        0,
    ]
