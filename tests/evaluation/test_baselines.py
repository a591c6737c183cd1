"""Players that take a snapshot's place, on its episodes."""

import json
import re

import numpy as np
import pytest
from scipy import stats

import covey
from tests.cli.commands import call, refusal
from tests.competition import games as rivals
from tests.environments.own_pythons import ELSEWHERE, own_python
from tests.evaluation.games import HERE, bids, idle_snapshot, quits


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    return idle_snapshot(tmp_path_factory.mktemp("baselines") / "idle")


@pytest.mark.parametrize(
    ("player", "arguments", "seeded_apart"),
    [
        (quits, {}, False),
        (bids, {"draws": "each step"}, False),
        (quits, {"draws": "each step"}, True),
        (bids, {"draws": "for high actions"}, True),
        (quits, {"draws": "each step", "shown": False}, True),
    ],
    ids=["shorter", "noisy", "shorter and noisy", "draws by action", "hidden luck"],
)
def test_the_episodes_are_the_same_whatever_the_players_do(player, arguments, seeded_apart, idle):
    scores = covey.evaluate(idle, env_args=arguments, episodes=25, baselines={"it": player})
    own, lead = scores["baselines"]["it"], -player(None, None)[0]
    assert (own["same_starts"], own["episodes"], scores["seeded_apart"]) == (25, 25, seeded_apart)
    assert own["difference"]["interval"] == pytest.approx([lead, lead], abs=1e-6)
    assert (own["difference"]["ahead"], own["difference"]["behind"]) == (lead > 0, lead < 0)
    assert scores["standard_error"] > 0.2  # The prizes differ, and so cancel only if paired.
    if not seeded_apart:
        assert scores.items() >= covey.evaluate(idle, env_args=arguments, episodes=25).items()


@pytest.mark.full
def test_an_environment_that_ignores_its_seed_is_said_to(idle):
    flags = "--env-arg=seeded=false", "--episodes=2", f"--baseline={HERE}:bids"
    assert "only 0 of the episodes began alike" in call("evaluate", idle, *flags).out


@pytest.mark.full
def test_a_batched_task_with_more_episodes_than_copies_is_paired_too(tmp_path):
    snapshot = idle_snapshot(tmp_path / "a", "combat")
    scores = covey.evaluate(snapshot, episodes=130, baselines="random")
    assert (scores["baselines"]["random"]["same_starts"], scores["seeded_apart"]) == (130, True)


def test_the_interval_is_that_of_a_paired_t_test(idle):
    prizes = []

    def by_the_prize(observation, info):
        if info["first"] and info["agent"] == "buyer_0":
            prizes.append(observation[1])
        return [observation[1] / 5]

    (own,) = covey.evaluate(idle, episodes=8, baselines=[by_the_prize])["baselines"].values()
    prizes = np.array(prizes[:8])
    expected = stats.ttest_rel(prizes, 1.2 * prizes).confidence_interval()
    assert own["difference"]["interval"] == pytest.approx(expected, rel=1e-4)


def test_each_kind_of_player_meets_the_same_frozen_group(idle):
    named = [f"--baseline={x}" for x in (f"{HERE}:bids", idle, "random")]
    flags = "evaluate", idle, "--episodes=4", f"--player=seller={HERE}:quits", *named, "--random"
    scores = json.loads(call(*flags, "--json").out)
    function, itself, chance = scores["baselines"].values()
    assert [*scores["baselines"]] == [f"{HERE}:bids", "idle", "random"]
    assert [x["difference"]["mean_return"] for x in (function, itself)] == pytest.approx([-1, 0])
    assert function["group_returns"]["seller"] == scores["group_returns"]["seller"]
    assert chance.items() > scores["random"].items()
    assert "  the snapshot's lead: -1 (95%: -1 to -1), ahead in 0.0% " in call(*flags).out


def test_a_label_that_is_taken_is_numbered(idle):
    scores = covey.evaluate(idle, episodes=1, baselines={"snapshot": bids, "random": quits})
    assert [*scores["baselines"]] == ["snapshot (2)", "random (2)"]


def test_among_rivals_it_takes_each_side_against_the_same_opponents(tmp_path):
    snapshot = idle_snapshot(tmp_path / "a", rivals.Nim)  # It always takes one stone.
    players = {"baselines": rivals.wise, "opponents": rivals.timid}
    scores = covey.evaluate(snapshot, episodes=12, **players)
    own = scores["baselines"]["wise"]
    assert (scores["mean_return"], own["mean_return"], own["against"]["timid"]["wins"]) == (0, 1, 1)
    assert (own["difference"]["interval"], own["same_starts"]) == ([-1, -1], 12)


def one_argument(observation):
    return [0.0]


def too_long(observation, info):
    return [0.0, 0.0]


def tells_the_key(observation, info):
    raise ValueError("hunter2 was refused")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (f"{HERE}:fails_late", "games.py, line N, raised ZeroDivisionError"),
        (f"{__name__}:one_argument", "is called as f(observation, info)"),
        (f"{__name__}:too_long", "has shape (2,)"),
        (f"{__name__}:tells_the_key", "ValueError: <hidden by Covey> was refused"),
        (f"{HERE}:HERE", "is not a function"),
        ("nowhere", "nowhere does not exist"),
        ("no_such_package:rule", "It runs under Covey's Python"),
    ],
)
def test_a_baseline_that_cannot_play_is_refused(name, cause, idle):
    flags = f"--baseline={name}", "--episodes=1", "--env-arg=api_key=hunter2"
    message = refusal("evaluate", idle, *flags)
    assert f"the baseline {name}" in message and cause in re.sub(r"line \d+", "line N", message)


def test_so_is_a_snapshot_of_another_team_or_no_player_at_all(idle, stored_run):
    assert "the baseline stored cannot play" in refusal("evaluate", idle, "--baseline", stored_run)
    with pytest.raises(covey.UsageError, match=r"baselines\[0\] is a int"):
        covey.evaluate(idle, baselines=[3])


@pytest.mark.full
def test_the_environment_may_have_its_own_python(tmp_path):
    run, python = tmp_path / "run", own_python("oldest")
    (tmp_path / "rules.py").write_text("def echo(observation, info): return int(observation[0])")
    flags = f"--env={ELSEWHERE}/numpy_only.py:Skirmish", f"--env-python={python}", "--steps=50"
    assert call("train", "iql", *flags, "--set=final_episodes=4", "--out", run).status == 0
    rule = f"{tmp_path}/rules.py:echo"
    (own,) = covey.evaluate(run, episodes=4, baselines=rule)["baselines"].values()
    assert (own["mean_return"], own["same_starts"]) == (10, 4)
    status, out, err = call("report", run, "--baseline", rule)
    assert status == 0 and f"under {python}" in err
    assert ["rules.py:echo", "-", "-", "10"] in [line.split()[1:5] for line in out.splitlines()]
