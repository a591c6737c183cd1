"""The table of steps, as pandas reads it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import covey
from covey.environments.registry import EnvironmentSource
from covey.evaluation import baselines, step_table
from covey.evaluation.episode_set import EpisodeSet
from covey.evaluation.players import Lineup, load_player
from tests.cli.commands import call, files_in, refusal
from tests.competition import games as rivals
from tests.environments import awkward
from tests.evaluation.games import HERE, bids, idle_snapshot, quits
from tests.runs.faults import full_disk


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    return idle_snapshot(tmp_path_factory.mktemp("tables") / "idle")


def written(path, factory, player="random", episodes=3, opponents=None, sides=None, **arguments):
    """Returns the scores of two copies, without TensorFlow."""
    others = {name: load_player(x) for name, x in (opponents or {}).items()}
    shared = EpisodeSet(
        Lineup(EnvironmentSource(factory, arguments)), episodes, 0, 2, others, sides or {}
    )
    with step_table.writing_table(path) as table:
        return baselines.played_by("it", load_player(player), shared, table).episodes


@pytest.mark.parametrize(
    "name", ["steps.csv", pytest.param("new/steps.csv.gz", marks=pytest.mark.full)]
)
def test_it_holds_each_players_steps_and_adds_up_to_the_scores(name, idle, tmp_path):
    players = {"baselines": {"=quits": quits}, "players": {"seller": bids}}
    arguments = {"draws": "each step"}  # So the episodes are played a second time.
    scores = covey.evaluate(idle, None, arguments, episodes=12, table=tmp_path / name, **players)
    table = pd.read_csv(tmp_path / name)
    assert [*table] == [
        *("player", "episode", "step", "agent", "group", "scored", "observation/0"),
        *("observation/1", "action/0", "reward", "terminated", "truncated", "info/bid"),
    ]
    assert table.groupby("player", sort=False).size().to_dict() == {"snapshot": 108, "'=quits": 36}
    own, theirs = (table[(table.player == x) & table.scored] for x in ("snapshot", "'=quits"))
    assert own[["episode", "step"]].to_numpy().tolist() == [*map(list, np.ndindex(12, 3))]
    assert {*own.agent} == {"buyer_0"} and {*table[~table.scored]["action/0"]} == {1}
    assert own.reward.sum() / 12 == pytest.approx(scores["mean_return"])
    assert [*own[own.step == 0]["observation/1"]] == [*theirs["observation/1"]]
    np.testing.assert_allclose(theirs.reward, theirs["observation/1"] - 1, atol=1e-6)
    assert theirs.terminated.all() and not (theirs.truncated.any() or own.terminated.any())
    assert [*own.truncated] == [False, False, True] * 12
    assert [*table["info/bid"]] == [*table["action/0"]]
    assert [*files_in(tmp_path)] == [tmp_path / name]


def test_actions_are_those_that_the_environment_was_given(tmp_path):
    action = np.array([[2.5, -0.05], [100.25, 0.7]])
    written(tmp_path / "a.csv", awkward.LopsidedBounds, lambda *_: action)
    found = pd.read_csv(tmp_path / "a.csv").filter(like="action")
    assert [*found] == ["action/0/0", "action/0/1", "action/1/0", "action/1/1"]
    np.testing.assert_allclose(found, np.tile(action.ravel(), (36, 1)), rtol=1e-6)


def test_nests_masks_and_choices_keep_their_names_and_numbers(tmp_path):
    written(tmp_path / "a.csv", awkward.NestedObservations)
    table = pd.read_csv(tmp_path / "a.csv")
    cue = table["observation/precise/1"]
    assert (table["observation/pair/0"] == 5 + cue).all() and {*cue} == {0, 1}
    assert (table["observation/dice/0"] == cue - 1).all()
    assert (table["observation/scalar"] == table.step).all()

    written(tmp_path / "a.csv", awkward.MixedActions)
    table = pd.read_csv(tmp_path / "a.csv").dropna(subset="action/fire")
    assert {*table["action/fire"]} == {1, 2} and {*table["action/move/1/2"]} == {1}
    assert (table["action_mask/1"] == table["observation/1"]).all()


def test_an_absent_agent_has_a_row_only_for_what_it_is_paid(tmp_path):
    scores = written(tmp_path / "a.csv", awkward.PaidWhileAway)
    table = pd.read_csv(tmp_path / "a.csv")
    assert [*table.groupby("episode").reward.sum()] == pytest.approx(scores["team_return"])
    own = table[(table.agent == "agent_1") & (table.episode == 2)]
    assert [*own["action/0"].notna()] == [True] * 2 + [False] * 4
    assert [*own.terminated] == [False, True, False, False, False, False]
    costs = table.groupby(["episode", "step"])["cost/cost"].first().groupby("episode").sum()
    assert [*costs] == pytest.approx(scores["cost/cost"])


def test_rivals_games_are_told_apart(tmp_path):
    sides = {"first": ("player_0",), "second": ("player_1",)}
    written(tmp_path / "a.csv", rivals.Nim, rivals.wise, 1, {"timid": rivals.timid}, sides)
    table = pd.read_csv(tmp_path / "a.csv")
    moves = table[table.side == "first"].dropna(subset="action")
    assert [*moves["observation/stones"]] == [7, 6, 5, 3, 2] and {*table.opponent} == {"timid"}
    assert [*moves.action] == [1, 1, 2, 1, 2] and [*moves.scored] == [True, False] * 2 + [True]
    ends = table[table.terminated].set_index(["side", "agent"]).reward
    assert ends["second"].to_dict() == {"player_0": -1, "player_1": 1}


class LateAndLarge(awkward.Plain):
    possible_agents = ("a,\n", "β")

    def observation_space(self, agent):
        return awkward.spaces.Dict(
            picture=awkward.spaces.Box(0, 255, (32, 32), np.uint8), time=awkward.spaces.Discrete(7)
        )

    def observe(self, agent):
        return {"picture": np.zeros((32, 32), np.uint8), "time": self.time}

    def step(self, actions):
        *rest, _ = super().step(actions)
        return *rest, {"β": {"won": True}, "team": {"sold": 3}} if self.time == 6 else {}


def test_a_late_key_has_its_column_and_an_image_is_left_out(tmp_path, capsys):
    written(tmp_path / "a.csv", LateAndLarge, episodes=1)
    table = pd.read_csv(tmp_path / "a.csv")
    assert "leaves out observation/picture" in capsys.readouterr().err
    assert [*table.filter(like="observation")] == ["observation/time"]
    assert table["info/won"].count() == 1 and {*table.agent} == {"a,\n", "β"}
    assert [*table["team_info/sold"].fillna(0)] == [0] * 10 + [3, 3]


def test_a_failure_replaces_nothing(idle, tmp_path):
    (path := tmp_path / "steps.csv").write_text("mine")
    refusal("evaluate", idle, "--episodes=2", f"--baseline={HERE}:fails_late", "--table", path)
    with full_disk(2_000):
        message = refusal("evaluate", idle, "--episodes=20", "--table", path)
    assert f"cannot write to {path}: File too large" in message
    assert "should end in .csv" in refusal("evaluate", idle, "--table", tmp_path / "a.xlsx")
    assert "a.csv: Not a directory" in refusal("evaluate", idle, "--table", path / "a.csv")
    assert [*tmp_path.iterdir()] == [path] and path.read_text() == "mine"
    assert f"Wrote {path}" in call("evaluate", idle, "--episodes=1", "--table", path).out


@pytest.mark.full
def test_the_rows_are_not_held_in_memory(tmp_path):
    def peak_and_size(steps):
        tracemalloc.start()
        written(tmp_path / "a.csv", "spread", episodes=2, max_cycles=steps)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([peak, (tmp_path / "a.csv").stat().st_size])

    peak_and_size(1)
    more_memory, more_text = peak_and_size(1000) - peak_and_size(200)
    assert more_memory < more_text / 2
