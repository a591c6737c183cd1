"""NFSP: its reservoir, what executors send there, and the average policy's update."""

import collections
import contextlib
import functools
import itertools

import numpy as np
import pytest
import tree

from covey.agents import nfsp
from covey.environments.profile import Profile
from covey.executors.nfsp import blank_moves
from covey.replay.packing import RowLayout
from covey.replay.reservoir import Reservoir
from covey.replay.seeded_replay import SeededReplay
from covey.trainers.nfsp.trainer import RESPONSES
from tests.environments.playing import make
from tests.environments.test_turn_based import TRIO, Scripted, random_script
from tests.replay.parts import numbered_rows, serving
from tests.trainers import eager
from tests.trainers.rollout_parts import team

pytestmark = pytest.mark.xdist_group("nfsp")

RATE, BATCH = 0.05, 6
NUMBERED = RowLayout(numbered_rows([0]))
_SETTINGS = {
    "policy_layers": (4,),
    "dueling": False,
    "standardise_observations": False,
    "average_learning_rate": RATE,
    "learning_rate_decay": 0.0,
    "max_gradient_norm": 0.0,
    "sequence_length": 1,
    "batch_size": BATCH,
    "updates_per_call": 2,
    "reservoir_size": 8,
}


def reservoir_of(count, capacity, seed=0, at_once=1):
    reservoir = Reservoir(NUMBERED, capacity, seed)
    for start in range(0, count, at_once):
        reservoir.add(NUMBERED.pack(numbered_rows(range(start, min(start + at_once, count)))))
    return reservoir


def ids_in(reservoir):
    return NUMBERED.named(reservoir.rows)["id"]


@pytest.mark.parametrize("at_once", [500, 10_000])
def test_after_10_000_items_a_reservoir_of_100_averages_50_from_the_first_half(at_once):
    held = np.array([ids_in(reservoir_of(10_000, 100, seed, at_once)) for seed in range(25)])
    assert (held < 5000).sum(axis=1).mean() == pytest.approx(50, abs=3)  # Its error is 1.
    assert all(len({*ids}) == 100 for ids in held)


@pytest.mark.parametrize("at_once", [1, 3])
def test_every_item_is_kept_equally_often_also_just_past_the_capacity(at_once):
    # With 2 of 4, admitting by capacity / (n ± 1) would keep the last in 2/3 or 2/5 of them.
    held = [ids_in(reservoir_of(4, 2, seed, at_once)) for seed in range(600)]
    np.testing.assert_allclose(np.bincount(np.ravel(held)) / 600, 0.5, atol=0.06)


@pytest.mark.parametrize("count", [3, 50])
def test_samples_are_whole_rows_and_uniform_over_those_that_are_held(count):
    reservoir = reservoir_of(count, capacity=5)
    rows = reservoir.sample(0, 20, 100)
    ids, counts = np.unique(rows["id"], return_counts=True)
    assert ids.tolist() == sorted(ids_in(reservoir)[:count])
    np.testing.assert_allclose(counts / 2000, 1 / len(ids), atol=0.035)
    expected = numbered_rows(rows["id"].ravel())
    for found, whole in zip(tree.flatten(rows), tree.flatten(expected), strict=True):
        assert np.array_equal(found.ravel(), whole.ravel())
    assert not np.array_equal(rows["id"], reservoir.sample(1, 20, 100)["id"])


def test_an_empty_reservoir_gives_padding():
    assert not reservoir_of(0, capacity=5).sample(0, 2, 3)["valid"].any()


def builder_for(spec, **changes):
    builder = nfsp.Builder(nfsp.Config(**_SETTINGS | changes))
    return builder.with_config(builder.resolve(Profile(spec, False, False, None, 0.0), 10_000))


class Learner:
    """A trainer for three scouts with masks and a tower with two choices, with seeded weights."""

    def __init__(self):
        self.spec = team("scouts", "tower")
        self.builder, rng = builder_for(self.spec), np.random.default_rng(1)
        self.trainer = self.builder.make_trainer(self.spec, iter(()), seed=7)
        self.start = self.trainer.save()
        for name, array in sorted(self.start.items()):
            if name.startswith(("online", "target")) and name.endswith(("/w", "/b")):
                self.start[name] = rng.normal(0, 0.6, array.shape).astype(np.float32)

    def moves(self, seed, count=BATCH):
        moves = tree.map_structure(lambda x: np.repeat(x, count, 0), blank_moves(self.spec))
        self._fill(moves.view, moves.action, np.random.default_rng(seed))
        moves.valid[:] = True
        return moves

    def steps(self, seed):
        rows = self.builder.blank_row(self.spec)
        rows = tree.map_structure(lambda x: np.repeat(x, BATCH, 0), rows)
        rng, actions = np.random.default_rng(seed), self.spec.blank_actions(BATCH, 2)
        self._fill(rows.view, actions, rng)
        for name, action in actions.items():
            rows.action[name][:] = action[:, :1]
            rows.reward[name][:] = rng.normal(size=rows.reward[name].shape)
        rows.valid[:] = True
        return rows

    def update(self, moves, steps=0):
        """Returns the metrics and the checkpoint after an update from `start`."""
        self.trainer.restore(self.start)
        batch = self.steps(steps)._replace(extras={"moves": moves})
        return eager.update(self.trainer, batch), self.trainer.save()

    def _fill(self, view, actions, rng):
        for name, group in self.spec.groups.items():
            view.present[name][:] = rng.random(view.present[name].shape) < 0.7
            view.observation[name][:] = rng.normal(size=view.observation[name].shape)
            actions[name][:] = rng.integers(0, group.action.choices, actions[name].shape)
        view.legal["scouts"][:] = rng.random(view.legal["scouts"].shape) < 0.6
        view.legal["scouts"] |= actions["scouts"] == np.arange(3)


learner_of = functools.cache(Learner)


def average_weights(state):
    names = (x for x in state if x.startswith("online/policy/") and x.endswith(("/w", "/b")))
    return {x.removeprefix("online/"): state[x].astype(np.float64) for x in names}


def surprises(spec, weights, moves, name):
    """Returns -log Π(a | o) for each real move of a group."""
    group, found = spec.groups[name], []
    w1, b1, w2, b2 = (
        weights[f"policy/group_{name}/{layer}/{part}"][0]
        for layer in ("torso/linear_0", "head")
        for part in "wb"
    )
    for row, agent in np.argwhere(moves.view.present[name] & moves.valid[:, None]):
        identity = np.eye(group.size)[agent] if group.size > 1 else []
        inputs = np.append(moves.view.observation[name][row, agent], identity)
        odds = np.exp(np.maximum(inputs @ w1 + b1, 0) @ w2 + b2)
        if name in moves.view.legal:
            odds *= moves.view.legal[name][row, agent]
        parts = np.split(odds, np.cumsum(group.action.choices)[:-1])
        chosen = zip(parts, moves.action[name][row, agent], strict=True)
        found.append(-sum(np.log(part[option] / part.sum()) for part, option in chosen))
    return found


def test_the_average_policy_steps_down_the_mean_surprise_of_the_real_moves():
    learner = learner_of()
    spec, moves, weights = learner.spec, learner.moves(0), average_weights(learner.start)
    moves.valid[-1] = False
    assert not moves.view.legal["scouts"][moves.view.present["scouts"]].all()
    for name, present in moves.view.present.items():  # Nothing may read these.
        unreal = ~(present & moves.valid[:, None])
        assert unreal[:-1].any()
        moves.view.observation[name][unreal] = np.nan
        if name in moves.view.legal:
            moves.view.legal[name][unreal] = False

    def losses(weights):
        return {name: np.mean(surprises(spec, weights, moves, name)) for name in spec.groups}

    metrics, state = learner.update(moves)
    found = {name: metrics[f"average_loss/{name}"] for name in spec.groups}
    assert found == pytest.approx(losses(weights), rel=1e-5)
    for name, array in weights.items():
        gradient = np.zeros_like(array)
        for nudge in 1e-6 * np.eye(array.size).reshape(-1, *array.shape):
            up, down = (sum(losses(weights | {name: array + x}).values()) for x in (nudge, -nudge))
            gradient += (up - down) / 2e-6 * (nudge > 0)
        # Adam's first moment is a tenth of the gradient, and its first step is the rate.
        np.testing.assert_allclose(10 * state[f"average_optimiser/m/{name}"], gradient, atol=1e-5)
        step, clear = state[f"online/{name}"] - array, np.abs(gradient) > 1e-3
        np.testing.assert_allclose(step[clear], -RATE * np.sign(gradient[clear]), rtol=1e-2)


def changed(before, after):
    return {x for x in before if not np.array_equal(before[x], after[x])}


def test_replay_trains_only_the_best_response_and_the_reservoir_only_the_average():
    learner = learner_of()
    _, state = learner.update(learner.moves(0))
    by_moves = changed(state, learner.update(learner.moves(1))[1])
    by_steps = changed(state, learner.update(learner.moves(0), steps=1)[1])
    assert {x.split("/")[1] for x in by_moves if x.startswith("online")} == {"policy"}
    assert "online/best_response/policy/group_scouts/head/w" in by_steps
    assert not by_moves & by_steps


def test_the_average_policy_stands_still_while_the_reservoir_is_empty():
    learner = learner_of()
    moves = learner.moves(0)
    metrics, state = learner.update(moves._replace(valid=~moves.valid))
    moved = changed(learner.start, state)
    assert "optimiser/step" in moved
    assert not [x for x in moved if x.startswith(("online/policy", "average_optimiser"))]
    assert not [x for x in metrics if x.startswith("average_loss")]


def test_a_restored_trainer_goes_on_exactly_as_the_saved_one_does():
    learner = learner_of()
    trainer, layout = learner.trainer, RowLayout(blank_moves(learner.spec))

    def call(seed):
        batches = tree.map_structure(lambda *x: np.stack(x), *map(learner.steps, (seed, seed + 9)))
        arrivals = {RESPONSES: layout.pack(learner.moves(seed, count=10))}  # More than it keeps.
        trainer.learn_from(batches._replace(extras=arrivals))
        return trainer.save()

    trainer.restore(learner.start)
    saved, expected = call(0), call(1)
    call(2)  # Whatever a checkpoint lacks is now wrong.
    trainer.restore(saved)
    assert not changed(expected, call(1))
    assert expected["reservoir/offered"] == 20
    assert {"reservoir/float32", "online/policy/group_tower/head/w"} <= changed(saved, expected)


class Play:
    """An executor in a game of three, whose two policies can be told apart by their moves.

    The best response takes the lowest legal action, and the average policy the highest.

    Attributes:
        lives: by episode and player, each move's time, action, and whether it was the lowest.
    """

    def __init__(self, stack, in_reverb, copies, rounds, anticipatory, epsilon=0.0, updates=1):
        numbers, script = itertools.count(1), functools.partial(random_script, TRIO)
        game = make(lambda: Scripted(TRIO, script, numbers), copies, with_state=True)
        greedy = {"initial_epsilon": epsilon, "final_epsilon": epsilon, "min_replay_size": 1}
        self.builder = builder = builder_for(game.spec, anticipatory=anticipatory, **greedy)
        self.tables = tables = builder.make_tables(game.spec)
        self.replay = (
            stack.enter_context(serving(*tables)) if in_reverb else SeededReplay(tables, 0)
        )
        trainer, rng = builder.make_trainer(game.spec, iter(()), seed=0), np.random.default_rng(0)
        state = trainer.save() | {"updates": np.int64(updates)}
        for prefix, sign in ("online/best_response", -1), ("online", 1):
            state[f"{prefix}/policy/group_player/head/w"] *= 0
            state[f"{prefix}/policy/group_player/head/b"][:] = sign * 50 * np.arange(3)
        trainer.restore(state)
        adder = stack.enter_context(
            contextlib.closing(builder.make_adder(tables, self.replay, rng))
        )
        executor = builder.make_executor(game.spec, adder, trainer, copies, rng)
        executor.update()
        executor.observe_first(view := game.reset())
        self.lives = collections.defaultdict(list)
        for count in range(rounds):
            actions = executor.select_action(view)
            for copy, player in np.argwhere(view.present["player"]):
                (number, time), action = view.state[copy], actions["player"][copy, player, 0]
                lowest = action == view.legal["player"][copy, player].argmax()
                self.lives[number, player].append((time, action, lowest))
            executor.observe(actions, step := game.step(actions))
            view = step.view
            if count % 7 == 0:
                executor.update()
                adder.write()
        adder.write(flush=True)


def test_each_player_tosses_its_own_coin_once_for_a_whole_episode():
    with contextlib.ExitStack() as stack:
        lives = Play(stack, False, copies=24, rounds=80, anticipatory=0.3).lives
    kinds = {key: {lowest for *_, lowest in moves} for key, moves in lives.items()}
    assert all(len(x) == 1 for x in kinds.values())
    responds = {key: x.pop() for key, x in kinds.items()}
    assert sum(len(x) > 1 for x in lives.values()) > 300
    assert np.mean([*responds.values()]) == pytest.approx(0.3, abs=0.05)
    pairs = [x & responds[n, 1] for (n, i), x in responds.items() if i == 0 and (n, 1) in responds]
    assert np.mean(pairs) == pytest.approx(0.3**2, abs=0.06)


@pytest.mark.parametrize("in_reverb", [True, pytest.param(False, marks=pytest.mark.full)])
def test_the_trainer_is_handed_each_best_response_once_and_replay_has_the_others_too(in_reverb):
    with contextlib.ExitStack() as stack:
        play = Play(stack, in_reverb, copies=4, rounds=40, anticipatory=0.5)
        with contextlib.closing(play.builder.make_dataset(play.tables, play.replay)) as dataset:
            batches, *later = itertools.islice(dataset, 4)
    rows = batches.extras[RESPONSES]
    moves = play.tables[1].layout.nested(rows, len(rows[0]))
    present = moves.view.present["player"]
    seen = tree.flatten(moves.view.observation)[-1][present]
    found = zip(seen[:, 0], seen[:, 1], moves.action["player"][present][:, 0], strict=True)
    played = [(number, *move) for (number, _), life in play.lives.items() for move in life]
    assert sorted(found) == sorted(x[:3] for x in played if x[3])
    assert 40 < len(seen) < len(played) - 40
    assert not any(RESPONSES in x.extras for x in later)
    replayed = {tuple(x) for y in later for x in np.array(y.view.state)[y.valid[..., 0], 0]}
    assert {x[3] for x in played if x[:2] in replayed} == {True, False}


def test_the_average_imitates_the_greedy_move_also_where_the_best_response_explored():
    with contextlib.ExitStack() as stack:
        play = Play(stack, False, copies=4, rounds=40, anticipatory=1, epsilon=1.0)
        rows = next(play.builder.make_dataset(play.tables, play.replay)).extras[RESPONSES]
    moves = play.tables[1].layout.nested(rows, len(rows[0]))
    present = moves.view.present["player"]
    lowest = moves.view.legal["player"][present].argmax(axis=-1)
    assert len(lowest) == 160
    assert moves.action["player"][present][:, 0].tolist() == lowest.tolist()
    assert 0.3 < np.mean([x[2] for life in play.lives.values() for x in life]) < 0.7


def test_an_untrained_best_response_is_not_imitated():
    with contextlib.ExitStack() as stack:
        play = Play(stack, False, copies=4, rounds=40, anticipatory=1, updates=0)
        assert [play.replay.size(x.name) > 0 for x in play.tables] == [True, False]


@pytest.mark.parametrize("setting", ["recurrent", "previous_action"])
def test_a_memory_is_refused(setting):
    with pytest.raises(ValueError, match="no memory"):
        nfsp.Config(**{setting: True})
