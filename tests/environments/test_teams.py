"""Who the agents are, and whether they act at the same time."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import AECEnv
from pettingzoo.utils.conversions import aec_to_parallel

import covey
from covey.environments.registry import EnvironmentSource
from covey.errors import UsageError
from tests.cli.commands import call
from tests.environments import awkward
from tests.environments.playing import make, over_time, play


class Pets(awkward.Plain):
    possible_agents = ("猫_0", "猫_1", "犬_0", "犬_1")


@pytest.mark.parametrize(
    "groups",
    [
        {"Mao": ("猫_0", "猫_1"), "Quan": ("犬_0", "犬_1")},
        {"koshka": ("кошка 1", "кошка-2"), "sobaka": ("собака",)},
        {"Mao_kind1": ("猫\uff10", "猫・1"), "Mao_kind2": ("毛_0",)},
        {"Jager_kind1": ("Jäger_0",), "Jager_kind2": ("Jager_0",)},
        {"red_Mao": ("red_猫_0",), "red_Quan": ("red_犬_0",)},
        {"a__b": ("a_-b.1",), "agent": ("+", "0")},
    ],
)
def test_roles_in_any_alphabet_have_their_own_groups(groups):
    agents = [agent for group in groups.values() for agent in group]
    spec = make(type("Named", (awkward.Plain,), {"possible_agents": agents})).spec
    assert {name: group.agents for name, group in spec.groups.items()} == groups


@pytest.mark.full
def test_roles_in_another_alphabet_are_trained_and_evaluated(tmp_path):
    from covey.launchers import local
    from tests.conformance.variants import small_builder

    experiment = covey.Experiment(
        agent=small_builder("mad4pg", min_replay_size=64),
        environment_factory=Pets,
        steps=300,
        directory=tmp_path,
        settings=covey.RunSettings(show_progress=False),
    )
    assert local.run(experiment).updates > 0
    assert covey.evaluate(tmp_path, episodes=2)["group_returns"].keys() == {"Mao", "Quan"}


class Pair(gymnasium.Env):
    def __init__(self, alike=False, reward=1.0, n_agents=None):
        self.observation_space = spaces.Tuple([spaces.Discrete(2)] * 2)
        second = spaces.Discrete(2) if alike else spaces.Box(-1, 1)
        self.action_space = spaces.Tuple([spaces.Discrete(2), second])
        self.reward = reward
        if n_agents:
            self.n_agents = n_agents

    def reset(self, seed=None, options=None):
        return (0, 1), {}

    def step(self, action):
        return (1, 0), self.reward, True, False, {}


@pytest.mark.parametrize(
    ("arguments", "sign"),
    [
        ({"alike": True}, "every place has the same spaces"),
        ({"n_agents": 2}, "its n_agents is 2"),
        ({"reward": [1, 2]}, "it gives a reward for each"),
        ({"as_team": True}, "as_team is true"),
    ],
)
def test_tuple_spaces_are_a_team_on_a_sign_of_one(arguments, sign):
    environment = make(lambda **given: gymnasium.Wrapper(Pair(**given)), **arguments)
    assert play(environment, 1)[1][0].over[0] and environment.spec.num_agents == 2
    assert f"since {sign}." in environment.notes[0]


@pytest.mark.parametrize(
    "arguments", [{}, {"alike": True, "as_team": False}, {"alike": True, "n_agents": 1}]
)
def test_one_agent_with_tuple_spaces_is_not_split(arguments):
    environment = EnvironmentSource(Pair, arguments).make(1, seed=0)
    (group,) = environment.spec.groups.values()
    assert (group.size, len(group.observation), len(group.action.parts)) == (1, 2, 2)
    assert play(environment, 1)[1][0].reward["agent"].tolist() == [[1]]


def test_check_says_how_tuples_were_read():
    status, out, _ = call("check", f"{__name__}:Pair", "--env-arg", "alike=true")
    assert status == 0 and "Read as a team of 2" in out


def test_as_team_is_harmless_elsewhere():
    assert make("spread", as_team=True).spec == make("spread").spec
    assert make(awkward.Plain, as_team=False).spec.num_agents == 2
    with pytest.raises(UsageError, match="true or false"):
        make(Pair, as_team="maybe")


class Rounds(AECEnv):
    """An honest game of one round, in which each of two players picks one of three things."""

    metadata = {"is_parallelizable": True}  # noqa: RUF012
    render_mode = None
    possible_agents = ("first", "second")
    episodes = 0

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Box(0, 3), action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "first"
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self.infos = {agent: {} for agent in self.agents}
        self.mask, self.picked, self.episodes = np.ones(3, np.int8), 3, self.episodes + 1

    def seen(self, agent):
        return 0

    def take(self, action):
        pass

    def observe(self, agent):
        return {"observation": np.float32([self.seen(agent)]), "action_mask": self.mask}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        assert self.mask[action], "an illegal move was sent"
        self.picked = action
        self.take(action)
        ends = self.agent_selection == "second"
        self.terminations = dict.fromkeys(self.agents, ends)
        self.agent_selection = "first" if ends else "second"


class TakenIsGone(Rounds):
    """At first it is honest."""

    def take(self, action):
        self.mask[action] = self.episodes < 20


class MasksOnlyOnTurn(Rounds):
    def observation_space(self, agent):
        return spaces.Box(0, 3)

    def observe(self, agent):
        return np.zeros(1, np.float32)

    def take(self, action):
        self.mask[action] = 0
        self.infos["second"] = {"action_mask": self.mask}


class SeesThePick(Rounds):
    def seen(self, agent):
        return self.picked


class SeesWhoseTurn(Rounds):
    def seen(self, agent):
        return agent == self.agent_selection


class SeesNoise(Rounds):
    def seen(self, agent):
        return vars(self).setdefault("rng", np.random.default_rng(0)).random() < 0.1


@pytest.mark.parametrize(
    ("factory", "what"),
    [
        (TakenIsGone, "action_mask"),
        (lambda: aec_to_parallel(TakenIsGone()), "action_mask"),
        (MasksOnlyOnTurn, "action_mask"),
        (SeesThePick, "observation"),
    ],
)
def test_a_game_that_is_wrongly_called_parallelizable_is_refused(factory, what):
    with pytest.raises(UsageError, match=f"turn-based.*is_parallelizable.*{what} of 'second'"):
        play(make(factory), 64)


@pytest.mark.parametrize("factory", [Rounds, SeesWhoseTurn, SeesNoise])
def test_a_game_whose_moves_show_only_after_the_cycle_is_played(factory):
    assert all(over_time(play(make(factory), 200)[1], lambda step: step.over))


def test_pursuit_is_played_as_its_library_does():
    from pettingzoo.sisl.pursuit import pursuit

    environment = make(lambda: pursuit.env(n_pursuers=2, n_evaders=1, x_size=5, y_size=5))
    assert len(play(environment, 60)[1]) == 60


class Loners(awkward.Plain):
    possible_agents = ("dan", "cat_0", "cat_1", "ann", "bob", "eve", "flo")


@pytest.mark.parametrize(
    ("more", "groups"),
    [
        ({}, {"agent": ("ann", "bob", "dan", "eve", "flo")}),
        ({"apart": ["bob"]}, {"agent": ("ann", "dan", "eve", "flo"), "bob": ("bob",)}),
        (
            {"groups": {"agent": ["flo"]}},
            {"agent": ("flo",), "agent_kind2": ("ann", "bob", "dan", "eve")},
        ),
        ({"apart": ["ann", "bob"]}, {x: (x,) for x in ("ann", "bob", "dan", "eve", "flo")}),
        ({"older_reading": True}, {x: (x,) for x in ("ann", "bob", "dan", "eve", "flo")}),
    ],
)
def test_four_loners_with_like_spaces_are_one_group_without_shared_weights(more, groups):
    found = EnvironmentSource(Loners, **more).make(1, seed=0).spec.groups
    assert {name: x.agents for name, x in found.items()} == groups | {"cat": ("cat_0", "cat_1")}
    sets = {name: x.parameter_sets(shared=True) for name, x in found.items()}
    assert sets == {name: len(agents) for name, agents in groups.items()} | {"cat": 1}
