import time
from pathlib import Path

import pytest

from covey.environments import profile as profiling
from covey.environments.adapters.independence import Independence
from covey.environments.registry import EnvironmentSource
from covey.errors import NonFiniteError
from tests.environments import awkward


class SharedReward(awkward.ComingAndGoing):
    def reward(self, agent, action):
        return float(self.cue)


class NoReward(awkward.Plain):
    def reward(self, agent, action):
        return 0


class ConstantReward(awkward.Plain):
    def reward(self, agent, action):
        return -0.01


class Declared(awkward.Plain):
    metadata = {"cooperative": True}  # noqa: RUF012
    max_cycles = 50


class Slow(awkward.Plain):
    def step(self, actions):
        time.sleep(0.005)
        return super().step(actions)


def profile(factory, with_state=False):
    return profiling.profile(EnvironmentSource(factory), with_state)


@pytest.mark.parametrize(
    ("factory", "cooperative", "time_limit"),
    [
        ("spread", True, 25),
        ("pettingzoo:mpe2/simple_spread", False, 25),
        ("pettingzoo:mpe2/simple_reference", False, 25),
        ("pettingzoo:mpe2/simple_speaker_listener", True, 25),
        ("pettingzoo:mpe2/simple_push", False, 25),
        ("gymnasium:Pendulum-v1", True, 200),
        ("gymnasium:Blackjack-v1", True, None),
        (awkward.Plain, False, 6),
        (awkward.OneStep, False, 1),
        (SharedReward, True, 6),
        (NoReward, False, 6),
        (ConstantReward, False, 6),
        (Declared, True, 50),
    ],
)
def test_what_is_declared_or_seen(factory, cooperative, time_limit):
    found = profile(factory)
    assert found.cooperative is cooperative
    assert found.time_limit == time_limit
    assert found.vectorised == (factory == "spread")


class PaidAtTheEnd(Declared):
    max_cycles = awkward.LENGTH

    def __init__(self, period):
        super().__init__()
        self.period, self.episodes = period, 0

    def reward(self, agent, action):
        self.episodes += agent == "agent_0" and self.time == 0
        last = agent == "agent_1" and self.time == awkward.LENGTH - 1
        return -float(last and self.episodes % self.period == 0)


@pytest.mark.parametrize(("period", "sparse"), [(1, False), (4, True), (1000, True)])
def test_rewards_are_sparse_if_most_episodes_pay_nobody_anything(period, sparse):
    assert profile(lambda: PaidAtTheEnd(period)).sparse is sparse


def test_the_state_is_there_only_when_wanted():
    assert profile("spread").spec.state is None
    assert profile("spread", with_state=True).spec.state.shape == (54,)


def test_a_slow_environment_is_timed_and_read_like_a_fast_one():
    found = profiling.profile(EnvironmentSource(Slow, independence=Independence()), False)
    assert found.seconds_per_step >= 0.005
    assert found.time_limit == 6


@pytest.mark.parametrize(
    ("factory", "field"),
    [(awkward.NanObservation, "observation"), (awkward.InfiniteReward, "reward")],
)
def test_numbers_that_are_not_finite_show_before_training(factory, field):
    with pytest.raises(NonFiniteError, match=f"'agent_1' .* {field}"):
        profile(factory)


@pytest.mark.parametrize(
    ("name", "draws"),
    [
        ("spread", True),
        ("pettingzoo:mpe2/simple_spread", True),
        (f"{Path(__file__).parents[2]}/examples/herding.py:Herding", True),
        ("tests.environments.awkward:Plain", False),
        ("tests.launchers.probe:Probe", False),
    ],
)
def test_it_knows_whether_there_are_pictures(name, draws, tmp_path):
    arguments = {"folder": str(tmp_path)} if "Probe" in name else {}
    assert profiling.profile(EnvironmentSource(name, arguments), with_state=False).draws is draws
