import numpy as np
import pytest

from covey.environments.registry import EnvironmentSource
from covey.evaluation.play import play
from tests.environments import awkward


class ShortOrLong(awkward.Plain):
    """Every second copy that is built has episodes of one step."""

    built = 0

    def __init__(self):
        super().__init__()
        self.short = ShortOrLong.built % 2
        ShortOrLong.built += 1

    def terminates(self, agent):
        return bool(self.short)


class PaysOne(awkward.ComingAndGoing):
    def reward(self, agent, action):
        return 1.0


def played(factory, copies, episodes, groups=None, **options):
    environment = EnvironmentSource(factory, groups=groups or {}).make(copies, seed=0)
    return play(environment, lambda _: environment.spec.blank_actions(copies), episodes, **options)


def test_short_episodes_are_not_favoured():
    assert sorted(played(ShortOrLong, copies=2, episodes=6)["length"]) == [1, 1, 1, 6, 6, 6]


def test_episodes_come_copy_by_copy_whenever_they_end():
    lengths = played(ShortOrLong, copies=2, episodes=5)["length"]
    assert lengths in ([6, 1, 6, 1, 6], [1, 6, 1, 6, 1])


@pytest.mark.parametrize("episodes", [1, 3, 7])
def test_it_plays_as_many_episodes_as_asked(episodes):
    assert played(awkward.Plain, copies=3, episodes=episodes)["length"] == [6] * episodes


def test_returns_are_named_for_what_they_are():
    episodes = played(PaysOne, copies=1, episodes=2, groups={"stayer": ["agent_0"]})
    # The four agents act 6, 2, 3 and 1 times.
    expected = {"team_return": 12, "mean_return": 3, "return/stayer": 6, "return/agent": 2}
    del episodes["cost/cost"]
    assert episodes == {name: [value] * 2 for name, value in (expected | {"length": 6}).items()}


def test_an_episode_that_goes_on_too_long_counts_as_it_stands():
    episodes = played(PaysOne, copies=1, episodes=5, max_length=1)
    np.testing.assert_array_equal([episodes["length"], episodes["team_return"]], [[1], [2]])
    assert episodes["unfinished"] == [1]


def test_only_the_episodes_that_were_cut_off_are_marked():
    episodes = played(ShortOrLong, copies=2, episodes=4, max_length=3)
    assert sorted(zip(episodes["length"], episodes["unfinished"], strict=True)) == [
        *[(1, 0)] * 2,
        (3, 1),
    ]


def test_a_request_to_stop_gives_no_partial_result():
    assert played(awkward.Plain, copies=1, episodes=1, should_stop=lambda: True) is None
