"""The sequence adder against a plain-Python reference, on random episodes of a changing team."""

import random

import numpy as np
import pytest

from covey.replay.adders import blank_rows
from covey.replay.sequences import SequenceAdder
from tests.replay.episodes import GROUPS, LABEL, TEAM, stored_pieces
from tests.replay.test_adder_properties import LENGTH, random_turns


def expected_windows(turns, length, flushes):
    window = []
    for time, turn in enumerate(turns):
        window.append(turn)
        if (
            turn.over
            or turn.timed_out
            or len(window) == length
            or time in (*flushes, len(turns) - 1)
        ):
            yield window
            window = []


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("length", "num_copies"), [(1, 2), (4, 1), (7, 3)])
def test_every_step_is_in_exactly_the_row_that_the_reference_gives(seed, length, num_copies):
    rng = random.Random(10 * seed + length)
    copies = [random_turns(rng, 1 + copy * LENGTH) for copy in range(num_copies)]
    writes, flushes = rng.sample(range(LENGTH), [LENGTH, 10, 0][seed]), rng.sample(range(LENGTH), 2)
    pieces = stored_pieces(
        lambda writer, generator: SequenceAdder(writer, generator, length),
        blank_rows(TEAM, length, {"label": LABEL[0]}),
        copies,
        writes=writes,
        flushes=flushes,
    )
    rows = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    windows = {w[0].number: w for turns in copies for w in expected_windows(turns, length, flushes)}
    assert sorted(rows["extras/label"]) == sorted(windows)  # Each row keeps its first step's.
    for index, number in enumerate(rows["extras/label"]):
        window = windows[number]
        padding = [0] * (length - len(window))
        assert rows["valid"][index].tolist() == [1] * len(window) + padding
        reached = [turn.number + 0.5 for turn in window]
        assert rows["view/state"][index].tolist() == [number, *reached, *padding]
        for name, agents in GROUPS.items():
            for column, agent in enumerate(agents):
                rewards = [turn.rewards.get(agent, 0) for turn in window]
                lives = [agent in turn.rewards and agent not in turn.terminated for turn in window]
                assert rows[f"reward/{name}"][index, :, column] == pytest.approx(rewards + padding)
                assert rows[f"discount/{name}"][index, :, column].tolist() == lives + padding
                acts = rows[f"view/present/{name}"][index, : len(window), column]
                assert acts.tolist() == [agent in turn.rewards for turn in window]
    assert any(turn.terminated for window in windows.values() for turn in window[:-1]) == (
        length > 1
    )
