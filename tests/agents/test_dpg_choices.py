"""What the agents on the DPG trainer choose for an environment."""

import dataclasses
import functools

import pytest

from covey.agents import d4pg, facmac, mad4pg, matd3
from covey.environments.profile import profile
from covey.environments.registry import EnvironmentSource


@functools.cache
def facts_of_spread(continuous):
    return profile(EnvironmentSource("spread", {"continuous_actions": continuous}), with_state=True)


@pytest.mark.parametrize(
    ("builder", "continuous", "time_limit", "twins"),
    [
        (mad4pg.Builder(), True, 401, True),
        (mad4pg.Builder(), True, None, True),
        (mad4pg.Builder(), True, 400, False),
        (mad4pg.Builder(), False, 401, False),
        (mad4pg.Builder(mad4pg.Config(twin_critics=False)), True, 401, False),
        (mad4pg.Builder(mad4pg.Config(twin_critics=True)), True, 25, True),
        (mad4pg.Builder(network_factory=lambda role, group: None), True, 401, False),
        (matd3.Builder(network_factory=lambda role, group: None), True, 25, True),
        (facmac.Builder(), True, 401, False),
        (d4pg.Builder(), True, 401, False),
    ],
)
def test_mad4pg_takes_twins_for_long_continuous_episodes(builder, continuous, time_limit, twins):
    facts = dataclasses.replace(facts_of_spread(continuous), time_limit=time_limit)
    assert builder.resolve(facts, 10_000).twin_critics is twins
