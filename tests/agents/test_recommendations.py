"""`covey check` names two or three agents that fit, each with a reason."""

import itertools

import pytest

from covey.agents.builders.refusals import serving
from covey.agents.recommendations import recommended
from covey.environments.profile import Profile
from covey.specs import ArraySpec, BoxAction, DiscreteAction, GroupSpec, TeamSpec
from tests.cli.commands import call

BOX, CHOICE = BoxAction((1,), (-1.0,), (1.0,)), DiscreteAction((), (3,), (0,))
LIMITED = {"costs": ("heat",), "cost_limits": {"heat": 2.5}}


def facts(actions, agents, cooperative=True, **more):
    groups = {
        f"g{k}": GroupSpec(tuple(f"{k}_{i}" for i in range(agents)), ArraySpec((2,)), action)
        for k, action in enumerate(actions)
    }
    return Profile(TeamSpec(groups), False, cooperative, 25, 1e-3, **more)


@pytest.mark.parametrize(
    ("profile", "first"),
    [
        (facts([BOX], 3), "mad4pg"),
        (facts([BOX], 30), "pic"),
        (facts([BOX, CHOICE], 1), "mad4pg"),
        (facts([BOX], 1), "sac"),
        (facts([CHOICE], 1), "iql"),
        (facts([CHOICE], 3), "qmix"),
        (facts([CHOICE], 3, cooperative=False), "maac"),
        (facts([CHOICE], 64, cooperative=False), "mfq"),
        (facts([CHOICE], 2, sparse=True, has_cells=True), "multi-explore"),
        (facts([CHOICE], 3, **LIMITED), "macaac"),
        (facts([BOX], 3, **LIMITED), "mappo"),
    ],
)
def test_the_first_suits_the_problem(profile, first):
    assert next(iter(recommended(profile))) == first


def test_any_environment_gets_two_or_three_that_serve_it():
    kinds, extras = ([BOX], [CHOICE], [BOX, CHOICE]), ({}, LIMITED, {"sparse": True})
    for *team, more in itertools.product(kinds, (1, 3, 64), (True, False), extras):
        profile = facts(*team, **more)
        found = recommended(profile)
        assert len(found) in (2, 3) and found.keys() <= {*serving(profile)}, (team, more)


def test_the_command_prints_them_with_the_flag_that_a_limit_needs():
    task = "constrained_navigation", "--env-arg=continuous_actions=true", "--episodes=1"
    lines = call("check", *task)[1].splitlines()
    first = lines[lines.index("Try these first:") + 1]
    assert first.startswith("  mappo: ") and first.endswith("--set 'limits={collision=2}'")
