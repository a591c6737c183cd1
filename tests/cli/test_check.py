import re

import numpy as np
import pytest

from covey.evaluation import inspection
from tests.cli.commands import call, refusal
from tests.environments import awkward

HERE, AWKWARD = "tests.cli.test_check", "tests.environments.awkward"


class Overstepping(awkward.NestedObservations):
    def observe(self, agent):
        return super().observe(agent) | {"scalar": 9.5 if agent == "agent_1" else 1.0}


class Unseeded(awkward.Plain):
    def reset(self, seed=None, options=None):
        return super().reset(np.random.SeedSequence().entropy)


class Dull(awkward.Plain):
    def observe(self, agent):
        return np.zeros(2)

    def reward(self, agent, action):
        return 0


class Endless(awkward.Plain):
    def step(self, actions):
        self.time = 0
        return super().step(actions)


def test_it_describes_the_team_and_the_agents_that_fit():
    status, out, err = call("check", f"{AWKWARD}:MaskInInfo", "--episodes=3")
    assert (status, err) == (0, "")
    for line in (
        "Group agent: agent_0, agent_1, agent_2, agent_3",
        "  observes  float32[2]",
        "  takes     masked discrete actions with 3 options",
        "  earns     0 to 1 a step",
        "State: float32[8] (the observations, joined)",
        "Time limit: 6",
        "No problems found.",
        "  refer needs continuous actions",
    ):
        assert line in out.splitlines()
    assert "Random play: 18 steps, 3 episodes of 6 steps" in out
    assert re.search(r"Speed: [\d,]+ steps a second", out)
    assert re.search("Agents that fit: mad4pg.* macaac, multi-explore", out)


@pytest.mark.parametrize(
    ("name", "problems"),
    [
        (
            "Overstepping",
            ["observation['scalar'] of 'agent_1' held 9.5, where its Box spans 0 to 6"],
        ),
        pytest.param("Unseeded", ["Two copies with one seed"], marks=pytest.mark.full),
        ("Dull", ["group 'agent' never changed", "Every reward was 0"]),
        ("Endless", ["No episode ended"]),
    ],
)
def test_it_finds_what_would_spoil_training(name, problems, monkeypatch):
    if name == "Endless":
        monkeypatch.setattr(inspection, "MOST_SECONDS", 0.2)
    status, out, _ = call("check", f"{HERE}:{name}")
    found = out.partition("Problems:\n")[2].partition("\n\n")[0].splitlines()
    assert status == 0 and len(found) == len(problems)
    assert all(wanted in line for wanted, line in zip(problems, found, strict=True))


@pytest.mark.parametrize(("factory", "pattern"), awkward.REFUSED.items())
def test_what_nobody_serves_is_refused(factory, pattern):
    assert re.search(pattern, refusal("check", f"{AWKWARD}:{factory.__name__}"))


def test_numbers_that_are_not_finite_are_refused():
    assert "'agent_1' nan in its observation" in refusal("check", f"{AWKWARD}:NanObservation")


def test_it_names_the_agents_that_serve_unbounded_and_mixed_actions():
    on_policy = "vpg, ppo, trpo, mappo, a2c, maa2c, happo, hatrpo, mat, coma\n"
    assert f"pic, refer, {on_policy}" in call("check", f"{AWKWARD}:UnboundedActions").out
    assert f"masac, sac, pic, {on_policy}" in call("check", f"{AWKWARD}:MixedActions").out


def test_it_shows_the_settings_that_covey_would_choose_and_why():
    _, out, _ = call("check", f"{AWKWARD}:Plain")
    assert "Cooperative: no (the agents' rewards differed in random play)" in out
    assert re.search(
        r"For mad4pg and 600,000 steps.*critic = centralised +the agents' rew", out, re.S
    )
    _, out, _ = call("check", f"{AWKWARD}:Plain", "--agent=ppo", "--steps=40000")
    assert re.search(r"For ppo and 40,000 steps.*rollout_length = 6 +a whole episode", out, re.S)
    assert "lica cannot start as it is: " in call("check", f"{AWKWARD}:Plain", "--agent=lica")[1]
    assert "mad4pg" in refusal("check", f"{AWKWARD}:Plain", "--agent=mad4gp")
