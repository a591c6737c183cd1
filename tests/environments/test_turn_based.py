"""Turn-based games against what their own libraries say, and who counts as a rival."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from covey.environments.adapters.independence import Independence
from covey.environments.profile import profile
from covey.environments.random_play import random_steps
from covey.environments.registry import EnvironmentSource, resolved
from covey.errors import UsageError
from tests.environments.playing import make

pyspiel = pytest.importorskip("pyspiel")

TERMINATED, TRUNCATED = "terminated", "truncated"
A, B, C = TRIO = "player_0", "player_1", "player_2"


class Move(NamedTuple):
    """Who moves, and what that pays to whom, and whose life it ends in which way."""

    player: str
    paid: dict = {}  # noqa: RUF012 - nothing changes it.
    ends: dict = {}  # noqa: RUF012 - likewise.


class Scripted(AECEnv):
    """Plays the moves that `script` gives for each of the `numbers` of its episodes.

    The state is that number and the count of moves so far, and a player also sees its own place.
    Of the three actions, (moves + 1) % 3 is illegal.
    """

    metadata = {"name": "scripted"}  # noqa: RUF012 - as PettingZoo has it.

    def __init__(self, players, script, numbers=None, opening=None, ended_first=True):
        self.possible_agents, self._script = [*players], script
        self._numbers, self._opening = numbers or itertools.count(1), opening or {}
        self._ended_first = ended_first

    def observation_space(self, agent):
        mask = spaces.MultiBinary(3)
        return spaces.Dict(observation=spaces.Box(0, np.inf, (3,)), action_mask=mask)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self._number, self._time = next(self._numbers), 0
        self._moves, self.agents = self._script(self._number), [*self.possible_agents]
        self.rewards = {x: self._opening.get(x, 0) for x in self.agents}
        self._cumulative_rewards, self.infos = dict(self.rewards), {x: {} for x in self.agents}
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.agent_selection, self._skip_agent_selection = self._moves[0].player, None

    def state(self):
        return np.float32([self._number, self._time])

    def observe(self, agent):
        """As in PettingZoo's board games, a player who is not on turn has no legal action."""
        mask = (np.arange(3) != (self._time + 1) % 3) & (agent == self.agent_selection)
        seen = np.float32([*self.state(), self.possible_agents.index(agent) + 1])
        return {"observation": seen, "action_mask": mask.astype(np.int8)}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        assert self.observe(mover)["action_mask"][action]
        move, self._time = self._moves[self._time], self._time + 1
        self._cumulative_rewards[mover] = 0
        self.rewards = {x: move.paid.get(x, 0) for x in self.agents}
        self._accumulate_rewards()
        for agent, how in move.ends.items():
            (self.terminations if how == TERMINATED else self.truncations)[agent] = True
        goes_on = self._time < len(self._moves)
        if goes_on:
            self.agent_selection = self._joined(self._moves[self._time].player)
        if self._ended_first or not goes_on:
            self._deads_step_first()

    def _joined(self, agent):
        """A player that has left may come back, for a new life."""
        if agent not in self.agents:
            self.agents.append(agent)
            self.rewards[agent], self._cumulative_rewards[agent], self.infos[agent] = 0, 0, {}
            self.terminations[agent] = self.truncations[agent] = False
        return agent


def scripted(moves, players=(A, B), **arguments):
    return make(lambda: Scripted(players, lambda _: moves, **arguments), with_state=True)


def episodes(environment, count):
    """Yields lists of the view, the mover's place, its action and the step, for one copy."""
    spec, rng, view = environment.spec, np.random.default_rng(0), environment.reset()
    for _ in range(count):
        moves = []
        while not (moves and moves[-1][-1].over[0]):
            (mover,) = np.flatnonzero(spec.joined(view.present)[0])
            action = int(rng.choice(np.flatnonzero(spec.joined(view.legal)[0, mover])))
            step = environment.step({k: x + action for k, x in spec.blank_actions(1).items()})
            moves.append((view, int(mover), action, step))
            view = step.view
        yield moves


def one_episode(environment):
    return [step for *_, step in next(episodes(environment, 1))]


def listed(steps, field):
    return [getattr(x, field)["player"][0].tolist() for x in steps]


def assert_paid_as_last_says(game, moves):
    """Plays the `moves` in a `game` that has been reset, by PettingZoo's usual loop."""
    players, owed = game.possible_agents, np.zeros(len(game.possible_agents))
    moves = iter(moves)
    for agent in game.agent_iter():
        observation, reward, terminated, truncated, _ = game.last()
        place = players.index(agent)
        assert owed[place] == reward
        owed[place] = 0
        if terminated or truncated:
            game.step(None)
            continue
        view, mover, action, step = next(moves)
        assert mover == place
        (seen,), (legal,) = view.observation.values(), view.legal.values()
        seen = seen["observation"] if isinstance(seen, dict) else seen
        assert np.array_equal(seen[0, place].ravel(), observation["observation"].ravel())
        assert np.array_equal(legal[0, place], observation["action_mask"])
        assert not np.delete(seen[0], place, axis=0).any()
        owed += next(iter(step.reward.values()))[0]
        game.step(action)
    assert next(moves, None) is None
    assert not owed.any()


def random_script(players, seed, longest=12):
    """Anyone may move next, be paid, or drop out. It also pays those that have left."""
    rng, living, moves = np.random.default_rng(seed), [*players], []
    length = rng.integers(1, longest + 1)
    while living:
        mover, closing = living[rng.integers(len(living))], len(moves) + 1 == length
        paid = {x: int(rng.integers(-9, 10)) for x in players}
        leaving = [x for x in living if closing or rng.random() < 1 / longest]
        ends = {x: (TERMINATED, TRUNCATED)[rng.integers(2)] for x in leaving}
        moves.append(Move(mover, paid, ends))
        living = [x for x in living if x not in ends]
    return moves


ABA = (
    Move(A, {A: 1, B: -1}),
    Move(B, {A: 2, B: -2}),
    Move(A, {A: 4, B: -4}, {A: TERMINATED, B: TERMINATED}),
)


def test_each_move_pays_once_and_the_end_closes_every_life():
    moves = next(episodes(scripted(ABA), 1))
    steps = [x[-1] for x in moves]
    assert listed(steps, "reward") == [[1, -1], [2, -2], [4, -4]]  # So B reports -7.
    assert listed(steps, "discount") == [[0, 1], [1, 0], [0, 0]]
    assert listed(steps, "last") == [[False, False], [False, False], [True, True]]
    assert listed([x[0] for x in moves], "first") == [[True, False], [False, True], [False, False]]
    assert not steps[-1].reached.present["player"].any()
    assert listed([steps[-1].view], "first") == [[True, False]]


def test_a_reward_that_the_reset_pays_counts_in_the_return():
    # An ante, say. PettingZoo's loop finds it in each player's first `last()`.
    steps = one_episode(scripted(ABA, opening={A: -10, B: -20}))
    assert np.sum(listed(steps, "reward"), axis=0).tolist() == [7 - 10, -7 - 20]


def test_random_scripts_pay_what_last_gives():
    def script(number):
        return random_script(TRIO, number)

    for moves in episodes(make(lambda: Scripted(TRIO, script), with_state=True), 40):
        game = Scripted(TRIO, script, iter([int(moves[0][0].state[0, 0])]))
        game.reset()
        assert_paid_as_last_says(game, moves)


@pytest.mark.parametrize("name", ["tictactoe", "connect_four"])
def test_pettingzoos_board_games_show_and_pay_what_last_gives(name):
    name = f"pettingzoo:classic/{name}"
    game, returns = resolved(name)(), set()
    for moves in episodes(make(name), 8):
        game.reset()
        assert_paid_as_last_says(game, moves)
        returns.add(float(moves[-1][-1].reward["player"][0, 0]))
    assert returns >= {1, -1}


def test_a_player_drops_out_on_anothers_move_and_the_game_goes_on():
    moves = (
        Move(A),
        Move(B, {A: 3}, {A: TERMINATED}),
        Move(C, {B: 5}, {B: TRUNCATED}),
        Move(C, {C: 7}, {C: TERMINATED}),
    )
    steps = one_episode(scripted(moves, TRIO))
    assert listed(steps, "reward") == [[0, 0, 0], [3, 0, 0], [0, 5, 0], [0, 0, 7]]
    assert listed(steps, "last") == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert listed(steps, "discount") == [[0, 1, 0], [0, 0, 1], [0, 1, 1], [0, 0, 0]]
    # The one that met a time limit is there to bootstrap from, but not to act.
    assert listed([steps[2].reached, steps[2].view], "present") == [[0, 1, 1], [0, 0, 1]]


def test_a_player_that_has_ended_is_paid_until_its_last_visit():
    moves = Move(A, {A: 1}, {A: TERMINATED}), Move(B, {A: 2}), Move(B, {A: 4}, {B: TERMINATED})
    steps = one_episode(scripted(moves, ended_first=False))
    assert listed(steps, "reward") == [[1, 0], [2, 0], [4, 0]]
    assert np.sum(listed(steps, "last"), axis=0).tolist() == [1, 1]


def test_a_player_that_comes_straight_back_keeps_what_its_old_life_earned():
    ending = dict.fromkeys((A, B), TERMINATED)
    moves = Move(A, {A: 1}, {A: TERMINATED}), Move(B), Move(A, {A: 4}, ending)
    assert listed(one_episode(scripted(moves)), "reward") == [[1, 0], [0, 0], [4, 0]]


def test_a_player_that_ends_before_its_first_move_is_paid_but_has_no_life():
    (step,) = one_episode(scripted([Move(A, {A: 1, B: -1}, {A: TERMINATED, B: TRUNCATED})]))
    assert listed([step], "reward") == [[1, -1]]
    assert listed([step], "last") == [[True, False]]
    assert not step.reached.present["player"].any()


def test_a_time_limit_leaves_every_player_a_view_to_bootstrap_from():
    _, step = one_episode(scripted([Move(A), Move(B, ends={A: TRUNCATED, B: TRUNCATED})]))
    assert listed([step], "discount") == listed([step], "last") == [[1, 1]]
    assert listed([step.reached], "present") == [[True, True]]
    assert step.reached.state[0, 1] == 2
    assert step.view.state[0, 1] == 0
    assert step.reached.legal["player"][0].tolist() == [[False, True, True]] * 2


def test_a_game_that_keeps_an_ended_player_on_turn_is_refused():
    class Stuck(Scripted):
        def _was_dead_step(self, action):
            """It forgets to remove the player."""

    with pytest.raises(UsageError, match="_was_dead_step"):
        one_episode(make(lambda: Stuck((A, B), lambda _: ABA)))


def played_in_openspiel(environment, count):
    """Yields the moves of each episode, and OpenSpiel's own state at its end."""
    game, ended = environment.games[0], None
    playing = episodes(environment, count)
    original = environment.step

    def step(actions):
        nonlocal ended
        ended = game.position  # The next episode gets a new one.
        return original(actions)

    environment.step = step
    for moves in playing:
        yield moves, ended


@pytest.mark.parametrize(
    ("name", "arguments", "tensor"),
    [
        ("tic_tac_toe", {}, "observation_tensor"),
        ("kuhn_poker", {"players": 3}, "information_state_tensor"),
        ("leduc_poker", {}, "information_state_tensor"),
        ("dots_and_boxes", {}, "observation_tensor"),  # A player may move twice in a row.
        ("cliff_walking", {"horizon": 12}, "observation_tensor"),  # It pays along the way.
    ],
)
def test_openspiels_games_show_and_pay_what_a_replay_of_their_history_does(name, arguments, tensor):
    environment = make(f"openspiel:{name}", **arguments)
    spec, rules = environment.spec, pyspiel.load_game(name, arguments)
    for moves, ended in played_in_openspiel(environment, 8):
        position, remaining, paid = rules.new_initial_state(), iter(moves), 0
        for action in ended.history():
            if not position.is_chance_node():
                view, mover, taken, step = next(remaining)
                assert (mover, taken) == (position.current_player(), action)
                assert np.all(paid == np.array(position.returns()))
                seen = spec.joined(view.observation)[0, mover]
                assert np.array_equal(seen.ravel(), np.float32(getattr(position, tensor)(mover)))
                assert spec.joined(view.legal)[0, mover].tolist() == position.legal_actions_mask()
                paid = paid + spec.joined(step.reward)[0]
            position.apply_action(action)
        assert position.is_terminal()
        assert paid.tolist() == position.returns()
        assert spec.joined(step.last)[0, [x[1] for x in moves]].all()
        assert not spec.joined(step.discount).any()


def test_chance_follows_its_probabilities_and_the_seed():
    def cards(seed):
        steps = itertools.islice(random_steps(make("openspiel:kuhn_poker", 20, seed), 0), 60)
        dealt = [x.observation["player"][x.first["player"][:, 0], 0, 2:5] for x, _ in steps]
        return np.concatenate(dealt)

    dealt = cards(0)
    assert len(dealt) > 400
    np.testing.assert_allclose(dealt.mean(axis=0), 1 / 3, atol=0.07)
    assert np.array_equal(dealt, cards(0))
    assert not np.array_equal(dealt[:20], cards(1)[:20])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("matrix_rps", {}), ("goofspiel", {"num_cards": 3}), ("oshi_zumo", {"coins": 5})],
)
def test_where_players_move_at_once_the_second_sees_nothing_of_the_firsts_move(name, arguments):
    shown = []
    for action in range(3):
        environment = make(f"openspiel:{name}", with_state=True, **arguments)
        environment.reset()
        step = environment.step({"player": np.full((1, 2, 1), action, np.int32)})
        assert listed([step.view], "present") == [[False, True]]
        parts = step.view.observation, step.view.legal, step.reward
        shown.append([step.view.state.tolist(), *(x["player"].tolist() for x in parts)])
    assert shown[0] == shown[1] == shown[2]
    assert not environment.perfect_information


def test_moves_at_once_reach_the_game_in_their_players_order():
    met = set()
    for (_, _, first, _), (_, _, second, step) in episodes(make("openspiel:matrix_rps"), 60):
        won = (0, 1, -1)[(first - second) % 3]
        assert listed([step], "reward") == [[won, -won]]
        met.add((first, second))
    assert len(met) == 9


def test_shimmys_wrapper_plays_whole_games_and_pays_their_returns():
    shimmy = pytest.importorskip("shimmy")
    environment = make(lambda: shimmy.OpenSpielCompatibilityV0(game_name="kuhn_poker"))
    lengths = set()
    for moves, ended in played_in_openspiel(environment, 20):
        assert ended.is_terminal()
        assert np.sum(listed([x[-1] for x in moves], "reward"), axis=0).tolist() == ended.returns()
        lengths.add(len(moves))
    assert lengths == {2, 3}
    theirs = shimmy.OpenSpielCompatibilityV0(game_name="kuhn_poker")
    theirs.reset(seed=0)
    assert [*environment.spec.agents] == theirs.possible_agents
    assert moves[0][0].observation["player"].shape[2:] == theirs.observation_space(A).shape


class Paid(ParallelEnv):
    """For five steps, `pay` maps everyone's choices to everyone's rewards."""

    metadata = {"name": "paid"}  # noqa: RUF012 - as PettingZoo has it.

    def __init__(self, agents, pay):
        self.possible_agents, self._pay = [*agents], pay

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(5)

    def reset(self, seed=None, options=None):
        self.agents, self._left = [*self.possible_agents], 5
        return self._each(np.ones(1, "f4")), self._each({})

    def step(self, actions):
        rewards = self._pay(np.array([actions[x] for x in self.agents], float))
        rewards, self._left = dict(zip(self.agents, rewards, strict=True)), self._left - 1
        self.agents = self.agents if self._left else []
        ended = self._each(not self._left), self._each(False)
        return self._each(np.ones(1, "f4")), rewards, *ended, self._each({})

    def _each(self, value):
        return dict.fromkeys(self.possible_agents, value)


def profile_of(factory, **arguments):
    return profile(EnvironmentSource(factory, arguments, {}, Independence()), with_state=False)


def sides_of(facts):
    return sorted(sorted(x) for x in facts.sides.values())


@pytest.mark.parametrize(
    ("name", "arguments", "sides"),
    [
        ("pettingzoo:classic/tictactoe", {}, [[B], [C]]),
        ("pettingzoo:classic/rps", {}, [[A], [B]]),
        ("openspiel:kuhn_poker", {}, [[A], [B]]),
        ("openspiel:kuhn_poker", {"players": 3}, [[A], [B], [C]]),
        ("openspiel:euchre", {}, [[A, C], [B, "player_3"]]),  # Partners sit opposite each other.
    ],
)
def test_the_players_of_zero_sum_games_are_rivals(name, arguments, sides):
    facts = profile_of(name, **arguments)
    assert sides_of(facts) == sides
    assert facts.constant_sum
    assert not facts.cooperative


def test_a_game_that_declares_a_zero_sum_has_rivals_though_random_play_only_draws():
    assert sides_of(profile_of("openspiel:chess")) == [[A], [B]]


@pytest.mark.parametrize(("name", "adversaries", "agents"), [("tag", 3, 1), ("adversary", 1, 2)])
def test_mpe2s_adversaries_are_a_side_against_the_agents(name, adversaries, agents):
    counts = {"adversary": adversaries, "agent": agents}
    expected = [[f"{kind}_{i}" for i in range(count)] for kind, count in counts.items()]
    assert sides_of(profile_of(f"pettingzoo:mpe2/simple_{name}")) == expected


@pytest.mark.parametrize(
    "agents",
    [
        ("player_0", "player_1", "player_2", "player_3"),
        ("red_0", "blue_0", "red_1", "blue_1"),
        ("archer_0", "orc_0", "knight_0", "orc_1"),
    ],
    ids=["one group", "a group each", "a side of two groups"],
)
def test_two_against_two_are_two_sides(agents):
    signs = np.array([1, -1, 1, -1])
    facts = profile_of(lambda: Paid(agents, lambda chosen: signs * (signs @ chosen)))
    assert sides_of(facts) == sorted([sorted(agents[::2]), sorted(agents[1::2])])


def test_rivals_of_one_group_are_not_one_side_because_there_is_another_group():
    signs = np.array([1, -1, 0])
    facts = profile_of(lambda: Paid((A, B, "dealer_0"), lambda chosen: signs * (signs @ chosen)))
    assert [len({A, B} & {*side}) for side in facts.sides.values()].count(1) == 2


def test_a_prize_that_is_shared_out_makes_rivals_though_its_sum_is_not_zero():
    facts = profile_of(lambda: Paid((A, B), lambda chosen: (chosen + 1) / (chosen + 1).sum()))
    assert sides_of(facts) == [[A], [B]]


GROUPINGS = pytest.mark.parametrize(
    "agents", [(A, B), ("cook_0", "waiter_0")], ids=["one group", "two groups"]
)


@GROUPINGS
@pytest.mark.parametrize(
    "pay",
    [lambda x: x, lambda x: 0 * x + x.sum(), lambda x: 0 * x, lambda x: 0 * x - 1],
    ids=["individual", "shared", "nothing", "constant"],
)
def test_rewards_that_are_not_opposed_make_no_rivals(agents, pay):
    assert profile_of(lambda: Paid(agents, pay)).sides == {}


@GROUPINGS
@pytest.mark.parametrize("shared", [True, False], ids=["shared", "individual"])
def test_taking_turns_to_be_paid_makes_no_rivals(agents, shared):
    # Each move earns 1 to 3 by luck alone, so no player's gain is another's loss.
    def script(number):
        gains = np.random.default_rng(number).integers(1, 4, 6).tolist()
        movers = zip(agents * 3, gains, strict=True)
        moves = [Move(x, dict.fromkeys(agents if shared else [x], gain)) for x, gain in movers]
        return [*moves[:-1], moves[-1]._replace(ends=dict.fromkeys(agents, TERMINATED))]

    facts = profile_of(lambda: Scripted(agents, script))
    assert facts.sides == {}
    assert facts.cooperative == shared


@pytest.mark.parametrize(
    "name",
    [
        "openspiel:tiny_hanabi",
        "pettingzoo:mpe2/simple_spread",
        pytest.param("pettingzoo:mpe2/simple_speaker_listener", marks=pytest.mark.full),
    ],
)
def test_cooperative_games_have_no_sides(name):
    assert profile_of(name).sides == {}
