"""In `easy`, units 0 and 1 are archers and 2 is a guard. Enemies 3, 4 and 5 mirror them."""

import numpy as np
import pytest

from covey.errors import UsageError
from tests.environments import combat_players as players
from tests.environments.combat_players import ATTACK, DOWN, LEFT, RIGHT, STOP, UP
from tests.environments.playing import make, play

FULL = [60, 60, 150] * 2
POINT = 20 / (270 + 3 * 10 + 200)
ARCHER, GUARD, UNSEEN = [1, 0], [0, 1], [0] * 7
SKIRMISH = [0, -3 + 4j, 3, 6, 3 + 4j, 5]
APART = [-12 - 11.5j, -11.2 + 11j, -11.2 + 12j, 12 - 8j, 12 + 8j, 10 + 12j]


def staged(position, health=FULL, **arguments):
    task = make("combat", with_state=True, **arguments)
    task.reset()
    task.position[:], task.health[:] = position, health
    return task


def order(task, *choices):
    return task.step({"agent": np.int32(choices)[None, :, None]})


def won(step):
    return step.extras["tallies"]["win"].item()


@pytest.mark.parametrize(
    ("arguments", "agents", "options", "observation", "state", "limit"),
    [
        ({}, 3, 8, 43, 30, 60),
        ({"scenario": "medium"}, 5, 10, 73, 50, 80),
        ({"scenario": "hard"}, 5, 11, 81, 55, 100),
    ],
)
def test_the_scenarios(arguments, agents, options, observation, state, limit):
    task = make("combat", with_state=True, **arguments)
    (group,) = task.spec.groups.values()
    assert (group.size, group.action.choices, group.masked) == (agents, (options,), True)
    assert (group.observation.shape, task.spec.state.shape) == ((observation,), (state,))
    assert task.time_limit == limit and task.cooperative


@pytest.mark.parametrize("scenario", ["hardd", "3m", 1, None, ["easy"]])
def test_a_wrong_scenario_is_told_the_choices(scenario):
    with pytest.raises(UsageError, match="Choose from: easy, medium, hard"):
        make("combat", scenario=scenario)


@pytest.mark.parametrize("limit", [0, 2.5, "ten"])
def test_a_wrong_time_limit(limit):
    with pytest.raises(UsageError, match=r"max_cycles.*whole number"):
        make("combat", max_cycles=limit)


def test_teams_start_fit_and_out_of_sight_in_their_camps():
    task = make("combat", copies=500)
    view = task.reset()
    scatter = task.position - np.repeat([-7, 7], 3)
    for offsets, most in ((scatter.real, 1), (scatter.imag, 2)):
        assert [offsets.min(), offsets.max()] == pytest.approx([-most, most], abs=0.02)
    assert (task.health == FULL).all() and not view.observation["agent"][..., 19:].any()


def test_one_exchange():
    task = staged(SKIRMISH)
    step = order(task, ATTACK, ATTACK + 1, ATTACK + 2)
    # The guard is nearest to all three enemies, and takes 5 + 5 + 6.
    assert task.health[0].tolist() == [60, 60, 134, 55, 55, 144]
    assert task.target[0].tolist() == [3, 4, 5, 2, 2, 2]
    assert task.position[0].tolist() == SKIRMISH
    assert step.reward["agent"][0] == pytest.approx([16 * POINT] * 3)
    assert step.discount["agent"].all() and not step.over[0] and not won(step)


def test_a_retreat_is_still_hit_but_turns_the_next_attack_on_another():
    task = staged([0, -0.5, -9, 5, 12, 12j])
    order(task, LEFT, STOP, STOP)
    assert task.health[0, :2].tolist() == [55, 60]
    order(task, STOP, STOP, STOP)
    assert task.health[0, :2].tolist() == [55, 55]


def test_each_kind_moves_at_its_speed_and_enemies_close_the_larger_gap():
    task = staged([-8, -8 + 8j, -8 - 8j, 8 + 1j, 8 + 9j, -7 - 12j])
    order(task, UP, RIGHT, DOWN)
    assert task.position[0].tolist() == [-8 + 1j, -7 + 8j, -8 - 8.75j, 7 + 1j, 7 + 9j, -7 - 11.25j]


def test_only_living_enemies_in_range_can_be_attacked():
    attacks = staged(SKIRMISH).legal()["agent"][0, :, ATTACK:]
    assert attacks.tolist() == [[1, 1, 1], [0, 1, 0], [0, 0, 1]]
    task = staged([*SKIRMISH[:3], 6.01, *SKIRMISH[4:]], [*FULL[:5], 0])
    assert task.legal()["agent"][0, :, ATTACK:].tolist() == [[0, 1, 0], [0, 1, 0], [0, 0, 0]]


def test_moves_off_the_map_are_masked():
    moves = staged(APART).legal()["agent"][0, :, :ATTACK]
    assert moves.tolist() == [[1, 0, 1, 0, 1], [1, 0, 1, 1, 1], [1, 1, 1, 1, 0]]


def test_an_illegal_action_is_a_stop():
    task = staged(APART)
    assert not order(task, LEFT, ATTACK, UP).reward["agent"].any()
    assert task.position[0, :3] == pytest.approx(APART[:3]) and (task.health == FULL).all()


def test_an_agent_sees_the_living_within_sight():
    task = staged([3, 3 + 9j, 4, 6 - 4j, -6.01, 10], [30, 15, 0, 45, 60, 30])
    own = [3 / 12, 0, 0.5, *ARCHER]
    allies = [1, 1, 0, 1, 0.25, *ARCHER, *UNSEEN]
    enemies = [1, 5 / 9, 3 / 9, -4 / 9, 0.75, *ARCHER, *UNSEEN, 1, 7 / 9, 7 / 9, 0, 0.2, *GUARD]
    seen = task.observe()["agent"][0]
    assert seen[0] == pytest.approx([*own, *allies, *enemies, 1, 0, 0])
    assert seen[1] == pytest.approx(
        [3 / 12, 9 / 12, 0.25, *ARCHER, 1, 1, 0, -1, 0.5, *ARCHER] + [0] * 31
    )


def test_the_state_holds_every_living_unit_seen_or_not():
    task = staged([-12, -6j, 3, 12 + 12j, 6, 9j], [30, 0, 150, 15, 60, 30])
    expected = [
        [-1, 0, 0.5, *ARCHER],
        [0] * 5,
        [0.25, 0, 1, *GUARD],
        [1, 1, 0.25, *ARCHER],
        [0.5, 0, 1, *ARCHER],
        [0, 0.75, 0.2, *GUARD],
    ]
    assert task.state(task.observe())[0] == pytest.approx(np.ravel(expected))


def test_a_kill_pays_once_and_for_no_more_health_than_was_left():
    task = staged(SKIRMISH, [*FULL[:4], 3, 150])
    step = order(task, ATTACK + 1, ATTACK + 1, STOP)
    assert step.reward["agent"][0] == pytest.approx([13 * POINT] * 3)
    assert task.health[0].tolist() == [60, 60, 134, 60, 0, 150]  # It struck as it died.
    assert not order(task, ATTACK + 1, ATTACK + 1, STOP).reward["agent"].any()
    assert task.health[0, 2] == 123 and task.position[0, 4] == SKIRMISH[4]


def test_a_dead_agent_leaves_and_is_still_paid():
    task = staged(SKIRMISH, [60, 60, 16, *FULL[3:]])
    step = order(task, STOP, STOP, ATTACK + 2)
    assert step.reward["agent"][0] == pytest.approx([6 * POINT] * 3)
    assert step.last["agent"].tolist() == [[0, 0, 1]] and not step.over[0]
    assert step.discount["agent"].tolist() == step.view.present["agent"].tolist() == [[1, 1, 0]]
    assert step.view.legal["agent"][0, 2].all() and not step.view.observation["agent"][0, 2].any()
    step = order(task, ATTACK, STOP, ATTACK + 2)
    assert step.reward["agent"][0] == pytest.approx([5 * POINT] * 3)
    assert task.target[0].tolist() == [3, -1, -1, 0, 0, -1]


@pytest.mark.parametrize(
    ("own", "enemy", "points", "win"),
    [(6, 5, 5 + 10 + 200, 1), (5, 5, 5 + 10, 0), (5, 6, 5, 0)],
    ids=["win", "draw", "loss"],
)
@pytest.mark.parametrize("limit", [1, 60])
def test_the_last_duel_terminates(own, enemy, points, win, limit):
    task = staged(SKIRMISH, [own, 0, 0, enemy, 0, 0], max_cycles=limit)
    step = order(task, ATTACK, STOP, STOP)
    assert step.reward["agent"][0, 0] == pytest.approx(points * POINT) and won(step) == win
    assert step.over[0] and not step.discount["agent"].any()
    assert step.reached.legal["agent"].all() and not step.reached.present["agent"].any()
    assert step.view.first["agent"].all() and (task.health == FULL).all()
    assert (task.target == -1).all()


def test_the_time_limit_truncates():
    task = staged(SKIRMISH, max_cycles=2)
    first, second = (order(task, STOP, STOP, STOP) for _ in range(2))
    assert not first.over[0] and second.over[0] and not won(second)
    assert second.discount["agent"].all() and second.last["agent"].all()
    assert second.reached.legal["agent"][0, 2, ATTACK:].tolist() == [0, 0, 1]


@pytest.mark.parametrize("scenario", ["easy", "medium", "hard"])
def test_what_always_holds_in_random_play(scenario):
    task = make("combat", copies=20, with_state=True, scenario=scenario)
    view, steps = play(task, 120)
    agents = task.spec.num_agents
    assert sum(step.over.sum() for step in steps) > 40
    for step in steps:
        before, after = (x.state.reshape(20, -1, 5) for x in (view, step.reached))
        alive, reward = after[..., 2] > 0, step.reward["agent"]
        assert np.abs(after).max() <= 1 and np.abs(view.observation["agent"]).max() <= 1
        assert (after[..., 2] <= before[..., 2]).all()
        assert (12 * np.abs(after - before)[alive, :2].sum(axis=-1) < 1.001).all()
        assert (reward == reward[:, :1]).all() and (reward >= 0).all()
        assert ((reward[:, 0] > 0) == (after < before)[:, agents:, 2].any(axis=1)).all()
        assert step.over[~alive[:, :agents].any(axis=1)].all()

        present = view.present["agent"]
        assert (present == (before[:, :agents, 2] > 0)).all()
        attacks = view.legal["agent"][present][:, ATTACK:]
        assert (view.observation["agent"][present][:, -attacks.shape[1] :] == attacks).all()
        assert players.read(view)[2].seen[present][attacks].all()
        assert view.legal["agent"][..., STOP].all()
        view = step.view


@pytest.mark.parametrize(
    ("player", "mirror", "hard"),
    [
        (None, (0, 0), (0, 0)),
        (players.nearest, (0.2, 0.5), (0, 0.01)),
        (players.focus_fire, (0.97, 1), (0.02, 0.15)),
        (players.pull_back, (0.97, 1), (0.4, 0.6)),
    ],
)
def test_scripted_win_rates_and_that_a_win_returns_20(player, mirror, hard):
    for scenario, (low, high) in {"easy": mirror, "medium": mirror, "hard": hard}.items():
        wins, returns, lengths = players.outcomes(scenario, player, 400)
        assert low <= wins.mean() <= high, scenario
        assert returns[wins == 1] == pytest.approx(20, abs=1e-4)
        assert (returns[wins == 0] < 16).all() and 20 < lengths.mean() < 45


def test_the_picture_shows_teams_kinds_health_and_hits():
    blue, orange, green = [0, 114, 178], [213, 94, 0], [0, 158, 115]
    dark, grey, white = [48] * 3, [184] * 3, [255] * 3
    task = staged([-3, -6j, -6 + 6j, 3, 6 - 6j, 6 + 6j], [35, 0, 150, 60, 0, 150])

    def colours(*points):
        picture, scale = task.render(), 480 / 18
        return [
            picture[int(scale * (9 - x.imag)), int(scale * (9 + x.real))].tolist() for x in points
        ]

    assert colours(-3, 3, -6 + 6j, -6j) == [blue, orange, dark, grey]
    assert colours(0.08j, -0.07j) == [white, white]
    order(task, ATTACK, STOP, STOP)
    assert np.array(colours(0.09j, -0.08j)) == pytest.approx(np.array([blue, orange]), abs=70)
    assert colours(-3.2 + 0.45j, -2.8 + 0.45j) == [green, grey]
