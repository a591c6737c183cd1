"""What PPO's family chooses for an environment."""

import functools

import pytest

from covey.agents import mappo, masac, ppo
from covey.environments.profile import profile
from covey.environments.registry import EnvironmentSource


@functools.cache
def facts_of(name):
    return profile(EnvironmentSource(name), with_state=True)


@pytest.mark.parametrize(
    ("agent", "episodes", "gain"),
    [(mappo, 100, 20), (mappo, 1000, 40), (mappo, 10_000, 60), (masac, 100, 40)],
)
def test_an_on_policy_price_moves_slowly_where_few_episodes_show_the_cost(agent, episodes, gain):
    facts = facts_of("constrained_navigation")
    builder = agent.Builder(agent.Config(limits={"collision": 2}))
    assert builder.resolve(facts, episodes * facts.time_limit).integral_gain == gain


@pytest.mark.parametrize(
    ("name", "weight"),
    [
        ("pettingzoo:classic/tictactoe", 0.2),
        ("pettingzoo:classic/rps", 0.05),
        ("openspiel:tiny_hanabi", 0.05),
        ("spread", 0),
    ],
)
def test_rivals_who_take_turns_explore_more(name, weight):
    assert ppo.Builder().resolve(facts_of(name), 10_000).entropy_weight == weight


@pytest.mark.parametrize(
    ("name", "mix"), [("pettingzoo:classic/tictactoe", 0.4), ("openspiel:kuhn_poker", 0.9)]
)
def test_a_move_is_judged_by_the_next_position_only_where_rivals_see_all(name, mix):
    assert ppo.Builder().resolve(facts_of(name), 10_000).gae_lambda == mix
