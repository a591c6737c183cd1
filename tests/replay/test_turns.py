"""Rows of turn-based games, against a plain reading of each episode's script."""

import collections
import contextlib
import itertools
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf
import tree

from covey.agents import ddpg, iql, ppo
from covey.environments.profile import Profile
from covey.environments.wrappers.opposed import EVERY_SIDE, Opposed
from covey.executors.rollouts import blank_extras
from covey.replay.adders import make_record
from covey.replay.rollouts import POLICY_VERSION
from covey.replay.seeded_replay import SeededReplay
from covey.trainers import rollouts as trainer_rollouts
from covey.types import BEHAVIOUR, MEMORY
from tests.environments.playing import make
from tests.environments.test_turn_based import (
    ABA,
    TERMINATED,
    TRIO,
    TRUNCATED,
    A,
    B,
    Move,
    Scripted,
    random_script,
)
from tests.replay.parts import saved_pieces, serving
from tests.trainers.rollout_parts import randomise

pytestmark = pytest.mark.xdist_group("turns")

GAMMA, COPIES, ROUNDS = 0.5, 3, 48
GROUPS = "wolf_0", "sheep_0", "wolf_1", "dog_0"  # Neither sorted nor group by group.
SEEDS = pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(x, marks=pytest.mark.full) for x in range(4, 20))]
)


class Turn(NamedTuple):
    """A player's step. A moment is an episode's number and its moves so far."""

    player: str
    moment: tuple
    reward: float
    discount: float
    last: bool
    reached: tuple | None  # None where there is nothing to bootstrap from.


def turns_of(number, moves):
    """Returns every step of an episode, by the move after which nothing can change it."""
    found = collections.defaultdict(list)
    for time, (player, _, _) in enumerate(moves):
        again = [x for x in range(time + 1, len(moves)) if moves[x].player == player]
        stop = again[0] if again else len(moves)
        reward = sum(move.paid.get(player, 0) for move in moves[time:stop])
        (end,) = (x for x, move in enumerate(moves) if player in move.ends)
        if again:
            outcome = 1, False, (number, stop)
        elif moves[end].ends[player] == TRUNCATED:
            outcome = 1, True, (number, end + 1)
        else:
            outcome = 0, True, None
        found[stop - 1].append(Turn(player, (number, time), reward, *outcome))
    return found


def games_of(players, script, copies):
    numbers = itertools.count(1)
    return make(lambda: Scripted(players, script, numbers), copies, with_state=True)


def legal_actions(spec, view):
    """Each player takes moves % 3."""
    chosen = view.state[:, 1, None, None].astype(np.int32) % 3
    return {name: x + chosen for name, x in spec.blank_actions(len(chosen)).items()}


def joined(by_group):
    """Returns `[batch, all agents, ...]`."""
    return np.concatenate([by_group[name] for name in sorted(by_group)], axis=1)


def built(agent, spec, **settings):
    builder = agent.Builder(agent.Config(discount=GAMMA, **settings))
    builder = builder.with_config(builder.resolve(Profile(spec, False, False, None, 0.0), 10_000))
    return builder, builder.make_tables(spec)


def taken(replay, table):
    count = replay.size(table.name)
    return table.layout.nested(replay.take(table.name, count), count)


class Seating:
    """Gives the learner a random side or all of them, and plays the rest."""

    def __init__(self, spec, rng):
        self._spec, self._rng, self.sides = spec, rng, np.full(COPIES, EVERY_SIDE)

    def next_sides(self, copies, returns):
        self.sides[copies] = self._rng.choice([0, 1, EVERY_SIDE], len(copies))
        return self.sides[copies]

    def act(self, view):
        return legal_actions(self._spec, view)


class Match:
    """Feeds an agent's adder from random scripts. Odd seeds hide opponents.

    Attributes:
        closed: for each round, each copy's steps that it made final.
        flushes: the rounds after which the adder was flushed.
        rows: all that reached the table.
    """

    def __init__(self, seed, agent, flushing=0.1, **settings):
        players, rng = (TRIO, GROUPS)[seed // 2 % 2], np.random.default_rng(seed)
        self._script = lambda number: random_script(players, [seed, number], longest=16)
        game = games_of(players, self._script, COPIES)
        self.players, self.spec, seating = players, game.spec, Seating(game.spec, rng)
        sides = [players[::2], players[1::2], players]  # The last is `EVERY_SIDE`.
        game = Opposed(game, {"even": sides[0], "odd": sides[1]}, seating) if seed % 2 else game
        builder, (table,) = built(agent, self.spec, **settings)
        replay = SeededReplay([table], seed=0)
        adder, view = builder.make_adder([table], replay, rng), game.reset()
        self.closed, self.flushes = [], []
        for count in range(ROUNDS):
            moments, own = view.state.astype(int).tolist(), [sides[x] for x in seating.sides]
            self.closed.append(
                [
                    [x for x in turns_of(number, self._script(number))[time] if x.player in ours]
                    for (number, time), ours in zip(moments, own, strict=True)
                ]
            )
            actions = legal_actions(self.spec, view)
            step = self._paying_leavers(game.step(actions), moments, own)
            extras = self._extras(builder, agent, view, count)
            adder.add(make_record(view, actions, step, extras))
            if flush := rng.random() < flushing or count + 1 == ROUNDS:
                self.flushes.append(count)
            if flush or rng.random() < 0.3:
                adder.write(flush)
            view = step.view
        self.rows = taken(replay, table)

    def _paying_leavers(self, step, moments, own):
        """PettingZoo has no way to pay a player after its last visit, but other games do."""
        late = np.zeros((COPIES, self.spec.num_agents), np.float32)
        for copy, (number, time) in enumerate(moments):
            moves = self._script(number)
            for player in {x for move in moves[:time] for x in move.ends} & {*own[copy]}:
                late[copy, self.spec.agents.index(player)] = moves[time].paid[player]
        return step._replace(reward=self.spec.split(joined(step.reward) + late))

    def _extras(self, builder, agent, view, count):
        """A memory holds 1 + the moves so far, and a version is the round's number."""
        memory = builder.memory_layout.blank(self.spec, COPIES)
        memory = {name: x + 1 + view.state[:, 1, None, None] for name, x in memory.items()}
        extras = {MEMORY: memory} if memory else {}
        if agent is ppo:
            blank = blank_extras(self.spec, COPIES, 0, {})
            extras |= tree.map_structure(lambda x: x[0], blank)
            extras[POLICY_VERSION] = self.spec.per_agent(COPIES, fill=np.int32(count))
        return extras

    def runs(self, length):
        """Returns lists of one player's steps that end at its last, a flush, or `length`."""
        waiting, runs = collections.defaultdict(list), []
        for count, copies in enumerate(self.closed):
            for copy, turns in enumerate(copies):
                for turn in turns:
                    waiting[key := (copy, turn.player)].append(turn)
                    if turn.last or len(waiting[key]) == length:
                        runs.append(waiting.pop(key))
            if count in self.flushes:
                runs += waiting.values()
                waiting.clear()
        return runs

    def read(self, row, time):
        """Returns a step as a `Turn`, once it has seen that it holds that player's alone."""
        spec, rows = self.spec, self.rows

        def at(nest, later=0):
            return tree.map_structure(lambda x: x[row, time + later][None], nest)

        view = at(rows.view)
        reached = at(rows.reached) if hasattr(rows, "reached") else at(rows.view, 1)
        (place,) = np.flatnonzero(joined(view.present))
        player, outcome = spec.agents[place], []
        for field in rows.reward, rows.discount, rows.last:
            values = joined(at(field))[0]
            assert not np.delete(values, place).any()
            outcome.append(values[place].item())
        assert rows.team_discount[row, time] == outcome[1]
        moment = self._moment(view, place)
        assert joined(at(rows.action))[0, place] == moment[1] % 3
        earlier = [x.player for x in self._script(moment[0])[: moment[1]]]
        assert joined(view.first)[0, place] == (player not in earlier)
        if not outcome[2]:  # The next mask is that of its own turn, when it is not all zeros.
            illegal = np.flatnonzero(~joined(reached.legal)[0, place])
            assert illegal.tolist() == [(reached.state[0, 1] + 1) % 3]
        there = joined(reached.present).any()
        return Turn(player, moment, *outcome, self._moment(reached, place) if there else None)

    def memory(self, row, player):
        return joined(self.rows.extras[MEMORY])[row, self.spec.agents.index(player), 0]

    def _moment(self, view, place):
        """The state must be of the moment at which that player, and no other, looked."""
        assert np.flatnonzero(joined(view.present)).tolist() == [place]
        seen = joined({k: tree.flatten(x)[-1] for k, x in view.observation.items()})[0]
        own = self.players.index(self.spec.agents[place]) + 1
        assert seen[place].tolist() == [*view.state[0], own]
        assert not np.delete(seen, place, axis=0).any()
        return tuple(view.state[0].astype(int).tolist())


def by_moment(turns):
    return sorted(turns, key=lambda turn: turn.moment)


def test_a_b_a_stores_3_and_4_for_a_and_minus_6_for_b():
    game = games_of((A, B), lambda _: ABA, 1)
    builder, (table,) = built(iql, game.spec, sequence_length=1)
    with serving(table) as replay:
        adder, view = builder.make_adder([table], replay, np.random.default_rng(0)), game.reset()
        with contextlib.closing(adder):
            for _ in ABA:
                step = game.step(actions := legal_actions(game.spec, view))
                adder.add(make_record(view, actions, step, {}))
                view = step.view
            adder.write(flush=True)
        (rows,) = saved_pieces(replay, table)
    order = np.argsort(rows["view/state"][:, 0, 1])
    assert rows["reward/player"][order, 0].tolist() == [[3, 0], [0, -6], [4, 0]]
    assert rows["discount/player"][order, 0].tolist() == [[1, 0], [0, 0], [0, 0]]
    assert rows["view/present/player"][order, 0].tolist() == [[1, 0], [0, 1], [1, 0]]
    assert rows["view/state"][order[0], :, 1].tolist() == [0, 2]


@SEEDS
def test_an_n_step_row_discounts_once_for_each_of_its_players_own_turns(seed):
    n_step = 1 + (seed + 1) % 3
    match, expected = Match(seed, ddpg, n_step=n_step), []
    for run in match.runs(ROUNDS):
        for start, turn in enumerate(run):
            span = run[start : start + n_step]
            reward = sum(GAMMA**i * x.reward for i, x in enumerate(span))
            discount = GAMMA ** (len(span) - 1) * span[-1].discount
            expected.append(span[-1]._replace(moment=turn.moment, reward=reward, discount=discount))
    found = [match.read(row, 0) for row in range(len(match.rows.valid))]
    assert len(expected) > ROUNDS
    assert by_moment(found) == by_moment(expected)


def two_step_rows(moves, rounds):
    """Returns what has reached replay after so many rounds of one game, without a flush."""
    game = games_of((A, B), lambda _: moves, 1)
    builder, (table,) = built(ddpg, game.spec, n_step=2)
    replay = SeededReplay([table], seed=0)
    adder, view = builder.make_adder([table], replay, np.random.default_rng(0)), game.reset()
    for _ in range(rounds):
        step = game.step(actions := legal_actions(game.spec, view))
        adder.add(make_record(view, actions, step, {}))
        view = step.view
    adder.write()
    return taken(replay, table)


def test_a_player_that_comes_back_does_not_bootstrap_its_old_life_from_the_new():
    ending = dict.fromkeys((A, B), TERMINATED)
    moves = Move(A, {A: 1}, {A: TERMINATED}), Move(B), Move(B), Move(A, {A: 4}, ending)
    rows = two_step_rows(moves, 4)
    own = rows.view.present["player"][:, 0, 0]
    fields = rows.reward, rows.discount, rows.last, rows.view.first
    found = np.transpose([x["player"][own, 0, 0] for x in fields]).tolist()
    assert sorted(found) == [[1, 0, True, True], [4, 0, True, True]]


def test_a_long_life_reaches_replay_before_it_ends():
    moves = [Move(A, {A: 1}), Move(B)] * 50 + [Move(A, ends=dict.fromkeys((A, B), TERMINATED))]
    rows = two_step_rows(moves, 80)
    own = rows.view.present["player"][:, 0, 0]
    # Only the last step before the cut has a shorter n.
    assert collections.Counter(rows.reward["player"][own, 0, 0].tolist()) == {1 + GAMMA: 31, 1: 1}


@SEEDS
def test_a_sequence_is_one_players_turns_in_a_row_with_its_memory_from_before_them(seed):
    length = 1 + (seed + 1) % 4
    match, found = Match(seed, iql, sequence_length=length, recurrent=True, memory_size=2), []
    for row, valid in enumerate(match.rows.valid):
        found.append(run := [match.read(row, time) for time in range(valid.sum())])
        assert match.memory(row, run[0].player) == 1 + run[0].moment[1]
    found, expected = (
        sorted(x, key=lambda run: run[0].moment) for x in (found, match.runs(length))
    )
    assert max(map(len, expected)) == length
    assert found == expected


@SEEDS
@pytest.mark.parametrize("flushing", [0, 0.15])
def test_rollouts_hold_every_step_once_and_each_players_without_a_gap(seed, flushing):
    length = (4, 1, 6, 3, 2)[seed % 5]
    match = Match(seed, ppo, flushing, rollout_length=length, recurrent=True, memory_size=2)
    edges = itertools.pairwise([0, *(x + 1 for x in match.flushes)])
    spans = [range(x, min(x + length, b)) for a, b in edges for x in range(a, b, length)]
    rows = match.rows
    assert len(rows.valid) == len(spans) * COPIES  # The step quotas count on that.
    for copy in range(COPIES):
        waiting = []
        for row, rounds in zip(range(copy, len(rows.valid), COPIES), spans, strict=True):
            waiting += [turn for count in rounds for turn in match.closed[count][copy]]
            held = [match.read(row, time) for time in range(rows.valid[row].sum())]
            assert len(held) == min(len(waiting), length)
            assert rows.over[row, : len(held)].tolist() == [x.last for x in held]
            # A step that has waited must not make its rollout look stale.
            assert all((x[row, 0] == rounds[0]).all() for x in rows.extras[POLICY_VERSION].values())
            for player, adjacent in itertools.groupby(held, lambda turn: turn.player):
                steps = list(adjacent)
                assert steps == [x for x in held if x.player == player]
                assert steps == [x for x in waiting if x.player == player][: len(steps)]
                assert match.memory(row, player) == 1 + steps[0].moment[1]
            waiting = [x for x in waiting if x not in held]
            assert len(waiting) < len(match.players)


def acting(agent, players, **settings):
    """Returns a recurrent policy, its rows, and each round's view, actions and next memory."""
    game = games_of(players, lambda number: random_script(players, number, longest=16), COPIES)
    small = {"recurrent": True, "memory_size": 3, "policy_layers": (5,)}
    builder, (table,) = built(agent, game.spec, **small | settings)
    trainer, rng = builder.make_trainer(game.spec, iter(()), seed=0), np.random.default_rng(0)
    randomise(trainer.policy.variables, stddev=0.3)
    replay = SeededReplay([table], seed=0)
    adder = builder.make_adder([table], replay, rng)
    executor = builder.make_executor(game.spec, adder, trainer, COPIES, rng)
    executor.update()
    executor.observe_first(view := game.reset())
    played = []
    for _ in range(ROUNDS):
        actions = executor.select_action(view)
        played.append((view, actions, tree.map_structure(np.copy, executor._runner.memory)))
        executor.observe(actions, step := game.step(actions))
        view = step.view
    adder.write(flush=True)
    return trainer.policy, taken(replay, table), played


def test_memory_and_previous_action_advance_once_for_each_own_turn():
    policy, rows, played = acting(iql, TRIO, previous_action=True, sequence_length=3)
    views, actions, memories = tree.map_structure(lambda *x: np.stack(x, axis=1), *played)
    memory, moved = memories["player"], views.present["player"]
    changed = (np.diff(memory, axis=1, prepend=0) != 0).any(axis=-1)
    assert np.array_equal(changed, moved)
    assert np.array_equal(memory[moved][:, -3:], np.eye(3)[actions["player"][moved][:, 0]])

    # A stored sequence has no other player's move in it, and must lead to the same memory.
    after = dict(zip(map(tuple, views.state.reshape(-1, 2)), memory[moved], strict=True))
    view = tree.map_structure(lambda x: tf.constant(x[:, :-1]), rows.view)
    taken_actions = {"player": tf.one_hot(rows.action["player"][..., 0], 3)}
    inputs = policy.inputs(
        view, tree.map_structure(tf.constant, rows.extras[MEMORY]), taken_actions
    )
    (cores,) = policy.evaluate(inputs)["player"].cores
    real = rows.view.present["player"][:, :-1] & rows.valid[..., None]
    expected = [after[tuple(x)][:3] for x in rows.view.state[:, :-1][rows.valid]]
    assert rows.valid[:, 2].any()
    np.testing.assert_allclose(cores.numpy()[real], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("players", "settings"),
    [
        (GROUPS, {}),
        pytest.param(TRIO, {"shared_weights": False}, marks=pytest.mark.full),
        pytest.param(TRIO, {"critic": "centralised"}, marks=pytest.mark.full),
    ],
    ids=["groups", "unshared", "centralised"],
)
def test_the_trainer_finds_the_log_probabilities_that_recurrent_ppo_stored(players, settings):
    policy, rows, _ = acting(ppo, players, rollout_length=6, **settings)
    clean = trainer_rollouts.cleaned(tree.map_structure(tf.constant, rows))
    outputs = policy.evaluate(trainer_rollouts.policy_inputs(policy, clean))
    distributions = policy.distributions(clean.view, {k: x.raw for k, x in outputs.items()})
    for name, action in trainer_rollouts.action_vectors(policy.spec, clean).items():
        real, found = rows.view.present[name], distributions[name].log_prob(action).numpy()
        np.testing.assert_allclose(
            found[real], rows.extras[BEHAVIOUR][name].log_prob[real], 0, 2e-5
        )
    # The hard case: a player takes over in mid-row, and in mid-life.
    present, first = map(policy.spec.joined, (rows.view.present, rows.view.first))
    assert (present[:, 1:] & ~present[:, :-1] & ~first[:, 1:]).sum() > 10
