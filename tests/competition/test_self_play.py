"""Runs in which sides oppose each other."""

import collections
import io
import json
import re
import shutil

import numpy as np
import pytest

import covey
from covey.agents.registry import AGENTS
from covey.environments.registry import EnvironmentSource
from covey.environments.wrappers.opposed import Opposed
from covey.executors.self_play import GAMES, PoolOpponents
from covey.experiments.files import experiment_from
from covey.experiments.plan import prepare
from covey.experiments.ranking import beats_best
from covey.runs import config_file
from covey.runs.checkpoints import CheckpointStore
from covey.runs.directory import RunDirectory
from tests.cli.commands import call, metric_rows, refusal
from tests.competition import games
from tests.competition.runs import DUEL, NIM, SMALL_PPO, arguments, trained
from tests.conformance.variants import has_setting, small_builder
from tests.launchers import machines
from tests.nodes.repeating import signalled, stored
from tests.second_host import two_hosts

pytestmark = pytest.mark.xdist_group("self-play")
WISE = f"{games.__name__}:wise"


def assert_plays_nim_perfectly(run):
    policy = covey.load_policy(run)
    for stones in (7, 5, 4, 2):
        policy.reset()
        agent = "player_0" if stones in (7, 4) else "player_1"
        assert policy({agent: {"stones": stones, "action_mask": [1, 1]}}) == {agent: stones % 3}


@pytest.fixture(scope="module")
def nim(tmp_path_factory):
    out = tmp_path_factory.mktemp("nim") / "run"
    return trained("ppo", NIM, 8000, out, f"--opponent={WISE}", pool_size=4, **SMALL_PPO)


def test_self_play_solves_a_turn_based_game(nim):
    assert_plays_nim_perfectly(nim)
    assert config_file.read(nim / "config.toml")["opponents"] == "prioritised"
    last = metric_rows(nim, "trainer")[-1]
    assert float(last["pool/size"]) == 4 and float(last["pool/mean_score"]) > 0.5


def test_evaluations_play_the_fixed_opponents_in_both_seats_and_then_the_best(nim):
    first, *_, last = metric_rows(nim, "evaluation")
    assert not first["lead_over_best"] and last["lead_over_best"]
    assert [float(last[f"{x}_against/{WISE}"]) for x in ("return", "wins", "losses")] == [
        0,
        0.5,
        0.5,
    ]
    assert float(last["return_as/player_0"]) == 1
    assert float(last["mean_return"]) == pytest.approx(float(last["return_against/random"]) / 2)


def test_evaluate_and_the_report_go_by_the_opponents(nim, tmp_path):
    scores = covey.evaluate(nim, episodes=200, random=True)
    assert scores["mean_return"] == scores["against"]["random"]["return"] > 0.7
    assert abs(scores["random"]["mean_return"]) < 0.2
    assert covey.evaluate(nim, opponents=[games.wise])["return_as"] == {
        "player_0": 1,
        "player_1": -1,
    }
    final = json.loads((nim / "final_scores.json").read_text())["ends"][0]["latest"]["episodes"]
    status, out, _ = call("report", nim, f"--out={tmp_path}")
    assert status == 0 and np.mean(final["mean_return"]) > 0.3
    assert f"{np.mean(final['mean_return']):.3g}" in out


def test_the_pool_is_bounded_checkpointed_and_exported(nim, tmp_path):
    def pool_of(run):
        arrays = CheckpointStore(run / "checkpoints").latest().arrays
        return {name: x.tolist() for name, x in arrays.items() if name.startswith("pool/")}

    run, before = shutil.copytree(nim, tmp_path / "run"), pool_of(nim)
    steps = [x[0] for x in before["pool/scores"]]
    assert len(steps) == 4 and [0, *RunDirectory(run).earlier_snapshots()] == steps
    assert call("resume", run).status == 0
    assert pool_of(run) == before
    result = covey.tournament([run], episodes=20)
    assert len(result["players"]) == 5 and result["exploitability"]["run/latest"] < 1e-6


def test_a_snapshot_samples_by_its_probabilities_and_its_seed(nim):
    early = min(RunDirectory(nim).earlier_snapshots().items())[1]
    lost = {"player_1": {"stones": 6, "action_mask": [1, 1]}}  # Either move is as bad.

    def moves(**how):
        policy = covey.load_policy(early, **how)
        return [policy(lost)["player_1"] for _ in range(60)]

    assert len({*moves()}) == 1 and {*moves(sample=True, seed=0)} == {1, 2}
    assert moves(sample=True, seed=0) == moves(sample=True, seed=0) != moves(sample=True, seed=1)
    sampled, greedy = (
        covey.tournament([early, "random"], sample=x, episodes=1) for x in (True, False)
    )
    label = sampled["players"][0]
    assert greedy["exploitability"][label] in (0, 1) and sampled["exploitability"][label] % 1
    with pytest.raises(covey.UsageError, match="only the player on turn"):
        covey.load_policy(early)(lost | {"player_0": lost["player_1"]})


def test_a_snapshot_from_before_sampling_says_how_to_get_it(stored_run):
    with pytest.raises(covey.UsageError, match="covey resume"):
        covey.load_policy(stored_run, sample=True)


@pytest.mark.parametrize(
    ("side", "typed", "ending"),
    [
        ("player_0", "9\n 1 \n" + "2\n1\n" * 2, "You"),
        ("player_1", "1\n" * 3, "You lose: -1 against 1."),
        ("player_0", "q\n", "quits): "),
    ],
)
def test_a_person_plays_in_the_terminal(nim, monkeypatch, side, typed, ending):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    status, out, _ = call("play", nim, f"--side={side}")
    assert status == 0 and ending in out.splitlines()[-1]
    assert out.splitlines()[1] == "|" * (7 if side == "player_0" else 6)
    assert ("'9' is no legal move" in out) == typed.startswith("9")


def opposed_by_a_snapshot_that_chooses_2(share, epsilon, statistics, random_share=0):
    environment, builder = EnvironmentSource(games.Duel).make(8, seed=0), small_builder("ppo")
    weights = [np.zeros(x.shape, "f4") for x in builder.make_policy(environment.spec).variables]
    weights = [
        x + np.float32([0, 0, 50])
        if x.shape[-1:] == (3,) and x.size == 3
        else x + (x.shape == (1,))
        for x in weights
    ]
    rng, sides = np.random.default_rng(0), {"red": ("red_0", "red_1"), "blue": ("blue_0",)}
    make = lambda: builder.make_policy(environment.spec)  # noqa: E731
    shares = share, random_share, epsilon
    opponents = PoolOpponents(make, lambda _: (70, weights), *shares, 2, 8, rng, statistics)
    return Opposed(environment, sides, opponents)


@pytest.mark.parametrize(("epsilon", "random_share"), [(0.3, 0), (0, 0.3), (0.125, 0.2)])
def test_three_tenths_of_the_pools_moves_are_random(epsilon, random_share):
    statistics, paid = collections.defaultdict(list), []
    opposed = opposed_by_a_snapshot_that_chooses_2(1, epsilon, statistics, random_share)
    view = opposed.reset()
    for _ in range(400):
        step = opposed.step(opposed.spec.blank_actions(8))
        paid += step.reward["red"][view.present["red"][:, 0], 0].tolist()
        view = step.view
    shares = [np.mean(np.equal(paid, x)) for x in (-1, -0.5, 0)]  # For its 2, 1 and 0.
    assert shares == pytest.approx([0.8, 0.1, 0.1], abs=0.03)
    # A game of random play is not the snapshot's.
    assert len(statistics[GAMES]) / 3200 == pytest.approx(1 - random_share, abs=0.03)


def test_the_learner_sees_only_its_own_side_and_the_pool_gets_its_scores():
    seen, statistics = collections.Counter(), collections.defaultdict(list)
    opposed = opposed_by_a_snapshot_that_chooses_2(0.5, 0, statistics)
    view = opposed.reset()
    for _ in range(100):
        step = opposed.step(opposed.spec.blank_actions(8))
        present, reward = (opposed.spec.joined(x).tolist() for x in (view.present, step.reward))
        seen.update(zip(map(tuple, present), map(tuple, reward), strict=True))
        view = step.view
    # The snapshot always chooses 2, and the learner 0. Blue comes first.
    alone, red, blue = (
        ((True,) * 3, (0, 0, 0)),
        ((False, True, True), (0, -1, -1)),
        ((True, False, False), (-2, 0, 0)),
    )
    assert seen.keys() == {alone, red, blue}
    assert 350 < seen[alone] < 450 and 150 < seen[red] < 250
    assert statistics[GAMES] == [(70, 0)] * (800 - seen[alone])


@pytest.mark.parametrize(
    ("agent", "env", "changes", "opponents", "sample"),
    [
        ("ppo", NIM, {}, "prioritised", False),
        ("iql", NIM, {"opponents": "pool"}, "pool", False),
        ("nfsp", NIM, {}, "latest", True),
        ("ppo", DUEL, {}, "prioritised", True),
        ("ppo", "openspiel:kuhn_poker", {}, "prioritised", True),
        ("mappo", "pettingzoo:mpe2/simple_tag", {}, "pool", False),
        ("mappo", "pettingzoo:mpe2/simple_spread", {}, "none", False),
        ("ppo", DUEL, {"frozen": {"blue": "random"}}, "none", False),
    ],
)
def test_the_game_decides_the_defaults(agent, env, changes, opponents, sample, tmp_path):
    settings = prepare(experiment_from({"agent": agent, "env": env} | changes, tmp_path)).settings
    assert (settings.opponents, settings.sample, bool(settings.sides)) == (
        opponents,
        sample,
        opponents != "none",
    )
    assert settings.pool_epsilon == (0.25 if env == NIM and agent != "nfsp" else 0)
    assert settings.pool_random_share == (0.75 if env.endswith("simple_tag") else 0)


def test_the_best_must_lose_the_round_robin_to_be_replaced():
    def replaces(against_random, lead):
        means = {"mean_return": against_random, "return_against/random": 0, "lead_over_best": lead}
        return beats_best(
            covey.RunSettings(), lambda x: x["mean_return"], means, {"mean_return": 1}
        )

    assert replaces(0.98, 0.4) and not replaces(1, -0.1) and not replaces(0.5, 0.4)


@pytest.mark.parametrize(
    ("agent", "flag", "cause"),
    [
        ("qmix", "--seed=0", "take turns.*can serve it: .*ppo.*iql"),
        ("mappo", "--set=critic=team", "take turns"),
        ("ppo", "--set=horizon=5", "horizon needs agents that act at the same time"),
        ("ppo", '--set=sides={a=["player_0"],b=["player_7"]}', "player_7"),
        ("ppo", '--set=sides={a=["player_0","player_1"]}', "two sides or more"),
        ("ppo", "--opponent=nowhere", "nowhere does not exist"),
        ("ppo", "--set=opponents=pol", "'latest', 'pool' or 'prioritised'"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(agent, flag, cause, tmp_path):
    assert re.search(cause, refusal("train", agent, f"--env={NIM}", flag, f"--out={tmp_path}/run"))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("agent", AGENTS)
def test_the_registry_says_who_serves_turns(agent):
    assert small_builder(agent).serves_turns == AGENTS[agent].turns


@pytest.mark.full
@pytest.mark.trains_long
@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        *((agent, {}) for agent, entry in AGENTS.items() if entry.turns),
        *((agent, {"recurrent": True}) for agent in ("iql", "ppo", "sac")),
    ],
)
def test_each_agent_that_serves_turns_learns_them(agent, settings, tmp_path):
    steps = 20_000 if has_setting(agent, "rollouts") else 4000
    run = trained(agent, NIM, steps, tmp_path, **settings)
    assert covey.evaluate(run, opponents=[games.wise], sample=False)["return_as"]["player_0"] == 1


@pytest.mark.full
@pytest.mark.trains_long
@pytest.mark.parametrize("agent", ["mappo", "maddpg", "qmix"])
def test_a_team_and_an_unlike_rival_learn_against_the_pool(agent, tmp_path):
    run = trained(agent, DUEL, 4000, tmp_path, opponents="pool")
    assert covey.evaluate(run, opponents=[games.rock], sample=False)["return_as"] == {
        "blue": 2,
        "red": 1,
    }


@pytest.mark.full
@pytest.mark.parametrize("agent", ["ppo", "nfsp"])
def test_a_repeatable_run_with_a_pool_is_the_same_across_a_stop(agent, tmp_path):
    def command(name):
        return arguments(
            agent, NIM, 1200, tmp_path / name, "--resume", repeatable=True, opponents="prioritised"
        )

    assert call(*command("whole")).status == 0
    with signalled(150):
        covey.launchers.local.run(
            experiment_from(config_file.read(tmp_path / "whole/config.toml"), tmp_path / "cut")
        )
    assert call("resume", tmp_path / "cut").status == 0
    assert stored(tmp_path / "cut") == stored(tmp_path / "whole")


@pytest.mark.full
@pytest.mark.trains_long
@pytest.mark.parametrize("launcher", [machines.LAUNCHPAD, machines.RAY])
def test_the_pool_reaches_executors_in_other_processes(launcher, tmp_path):
    command = arguments("ppo", NIM, 16_000, tmp_path / "run", f"--launcher={launcher}", **SMALL_PPO)
    with two_hosts() as hosts, machines.on(hosts) as (machine, _):
        process = machine.start("-m", "covey", *command, PYTHONPATH=str(machines.ROOT))
        assert process.wait(500) == 0, process.stderr
    assert_plays_nim_perfectly(tmp_path / "run")
    scores = CheckpointStore(tmp_path / "run/checkpoints").latest().arrays["pool/scores"]
    assert np.count_nonzero(scores[:, 2]) > 5
