"""Teams in lists, SMAC's methods, agents that are made up, and wrappers of other libraries."""

import multiprocessing.pool

import gymnasium
import numpy as np
import pytest

from covey.environments.arguments import accepted
from covey.environments.registry import EnvironmentSource
from covey.environments.roles import made_up_role
from covey.environments.signals import INFO
from covey.errors import UsageError
from covey.specs import ArraySpec
from tests.cli.commands import CHECKOUT, refusal
from tests.environments import awkward, habits
from tests.environments.playing import make, over_time, play


def right_answers(environment, steps):
    view, played = environment.reset(), []
    for _ in range(steps):
        played.append(
            environment.step({k: np.int32(x[..., :1]) for k, x in view.observation.items()})
        )
        view = played[-1].view
    return played


@pytest.mark.parametrize("factory", [habits.Lists, habits.OneSpaceForAll, habits.RowForEach])
def test_a_team_in_lists_has_an_agent_for_each_place(factory):
    environment = make(factory)
    (group,) = environment.spec.groups.values()
    assert (group.agents, group.observation) == (("agent_0", "agent_1"), ArraySpec((1,)))
    steps = right_answers(environment, 5)
    assert over_time(steps, lambda step: step.reward["agent"]) == [[1, 1]] * 5
    assert over_time(steps, lambda step: step.over) == [False] * 4 + [True]
    assert steps[-1].discount["agent"].all()


def test_a_team_in_lists_declares_its_symmetry_and_cooperation_in_its_metadata():
    class Declared(habits.Lists):
        metadata = {"cooperative": True, "interchangeable": True}  # noqa: RUF012

    plain, declared = make(habits.Lists), make(Declared)
    assert (plain.cooperative, plain.interchangeable) == (None, False)
    assert (declared.cooperative, declared.interchangeable) == (True, True)


def test_each_agent_may_have_an_info_of_its_own():
    (step,) = play(make(habits.OneSpaceForAll), 1)[1]
    assert step.extras[INFO]["place"]["agent"].tolist() == [[0, 1]]


@pytest.mark.parametrize("key", ["action_mask", "action_masks", "avail_actions"])
@pytest.mark.parametrize("form", [list, np.array, lambda masks: dict(enumerate(masks))])
def test_a_teams_info_may_hold_a_mask_for_each_agent(key, form):
    opening, steps = play(make(habits.MasksInInfo, key=key, form=form), 1)
    for view in (opening, steps[0].view):
        assert np.int8(view.legal["agent"][0]).tolist() == [[1, 1, 0], [0, 1, 1]]


@pytest.mark.parametrize("form", [list, tuple, lambda x: {"agent_0": x[0], "agent_1": x[1]}])
def test_each_agents_own_info_may_hold_its_mask(form):
    class Own(habits.MasksInInfo):
        def info(self):
            return form([{"avail_actions": mask} for mask in super().info()["action_mask"]])

    assert np.int8(make(Own).reset().legal["agent"][0]).tolist() == [[1, 1, 0], [0, 1, 1]]


@pytest.mark.parametrize("method", [lambda self, agent: [0], lambda self: [[0], [0, 1]], vars])
def test_a_get_state_with_another_purpose_is_left_alone(method):
    game = type("Game", (habits.Lists,), {"get_state": method})
    assert not make(game, with_state=True).has_own_state


def test_a_game_in_pymarls_style_terminates_unless_it_says_otherwise():
    class Matrix(habits.LikeSmac):
        def step(self, actions):
            return *super().step(actions)[:2], {}

    class Forwarding:
        def __init__(self):
            self.game = Matrix()

        def __getattr__(self, name):
            return getattr(self.game, name)

    environment = make(Forwarding)
    assert environment.spec.groups["agent"].masked
    assert not play(environment, 5)[1][-1].discount["agent"].any()


@pytest.mark.parametrize("agent", ["car_3fa85f64", "car-00b12a", "car_17", "car"])
def test_a_hash_is_no_part_of_a_role(agent):
    assert made_up_role(agent) == "car"


def test_a_single_mask_in_a_teams_info_is_everybodys():
    opening = make(habits.MasksInInfo, form=lambda masks: masks[0]).reset()
    assert np.int8(opening.legal["agent"][0]).tolist() == [[1, 1, 0]] * 2


@pytest.mark.parametrize(
    "factory",
    [habits.LikeSmacLite, lambda: gymnasium.Wrapper(habits.LikeSmacLite()), habits.LikeSmac],
)
def test_smacs_methods_give_the_masks_and_the_state(factory):
    environment = make(factory, with_state=True)
    steps = right_answers(environment, 5)
    assert over_time(steps, lambda step: step.reward["agent"]) == [[2, 2]] * 5
    for time, step in enumerate(steps, start=1):
        assert np.int8(step.reached.legal["agent"][0]).tolist() == [[1, 1, 0]] * 2
        assert step.reached.state.tolist() == [[*step.reached.observation["agent"].ravel(), time]]
    assert "battle_won" in steps[-1].extras[INFO]
    play(environment, 20)  # It raises on an action that is masked, or is no plain int.


@pytest.mark.parametrize(("wins", "discount"), [(False, 1), (True, 0)])
def test_smacs_last_step_is_a_time_limit_unless_the_battle_is_won(wins, discount):
    last = play(make(habits.LikeSmac, wins=wins), 5)[1][-1]
    assert last.over[0] and last.discount["agent"].tolist() == [[discount] * 2]


def test_a_stored_run_goes_on_without_the_methods_that_it_never_knew():
    spec = EnvironmentSource(habits.MasksInInfo, {"key": "avail_actions"}, older_reading=True)
    assert not spec.make(1, seed=0).spec.groups["agent"].masked


@pytest.mark.parametrize(("uuids", "cars"), [(False, "car"), (True, "agent")])
def test_agents_that_are_made_up_take_places_in_turn(uuids, cars):
    environment = make(habits.Traffic, uuids=uuids, max_agents_at_once=4)
    assert {name: x.size for name, x in environment.spec.groups.items()} == {"bus": 4, cars: 4}
    steps = right_answers(environment, 12)
    assert np.int8(over_time(steps[:5], lambda step: step.view.present[cars])).tolist() == [
        *([1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 1, 1], [1, 0, 1, 1], [1, 1, 0, 1])
    ]
    assert np.int8(steps[3].view.first[cars][0]).tolist() == [1, 0, 0, 0]
    assert steps[2].discount[cars][0].tolist() == [0, 1, 1, 0]
    # 1 + 2 + 10 × 3 answers, and 10 for each of the nine cars that left before the last step.
    assert sum(step.reward[cars].sum() for step in steps) == 33 + 90
    assert sum(step.reward["bus"].sum() for step in steps) == 10
    assert over_time(steps, lambda step: step.over) == [False] * 11 + [True]


def test_too_many_at_once_is_refused_with_the_remedy():
    assert make(habits.Traffic).spec.groups["car"].size == 16
    with pytest.raises(UsageError, match=r"'car_103', more than 3 .* max_agents_at_once=6"):
        play(make(habits.Traffic, max_agents_at_once=3), 3)
    assert "from 1 to 1,000" in refusal(
        "check", f"{habits.__name__}:Traffic", "--env-arg=max_agents_at_once=1e9"
    )


def test_unlisted_agents_that_are_always_the_same_keep_their_ids():
    class Unlisted:
        """Nor does it have a base class."""

        def __init__(self):
            self.game = game = awkward.Plain()
            self.observation_space, self.action_space = game.observation_space, game.action_space
            self.reset, self.step = game.reset, game.step

        agents = property(lambda self: self.game.agents)

    assert make(Unlisted).spec == make(awkward.Plain).spec


@pytest.mark.parametrize(
    ("factory", "arguments", "config"),
    [
        (lambda env_config: env_config, {}, {}),
        (lambda config=None: config, {"size": 3}, {"size": 3}),
        (lambda config=None: config, {"config": {"a": 1, "b": 2}, "b": 3}, {"a": 1, "b": 3}),
        (lambda config=None: config, {}, None),
        (lambda config="a.yaml": config, {"config": "b.yaml"}, "b.yaml"),
    ],
)
def test_arguments_go_into_a_factorys_config_dict(factory, arguments, config):
    assert factory(**accepted(factory, arguments)) == config


def test_pursuits_counts_are_bytes_unless_a_wrapper_has_scaled_them():
    plain = make("pettingzoo:sisl/pursuit").reset().observation["pursuer"]
    scaled = make(f"{CHECKOUT}/examples/wrapped.py:normalised_pursuit").reset()
    assert plain.dtype == np.uint8
    np.testing.assert_allclose(scaled.observation["pursuer"][..., 3:], plain / 30, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "arguments", "agents", "state"),
    [
        ("pettingzoo:butterfly/pistonball", {"n_pistons": 4}, 4, ArraySpec((560, 240, 3), "uint8")),
        ("pettingzoo:magent2/battle", {"map_size": 12}, 4, ArraySpec((12, 12, 5))),
    ],
)
def test_butterfly_and_magent_come_by_name_with_images_as_states(name, arguments, agents, state):
    environment = make(name, with_state=True, **arguments)
    spec = environment.spec
    assert (spec.num_agents, spec.state, spec.state_is_image) == (agents, state, True)
    assert play(environment, 2)[1][-1].view.state.dtype == state.dtype


def test_generated_robots_are_built_one_at_a_time():
    """Each build writes, reads and deletes the same file."""
    maker = EnvironmentSource("mamujoco:ManySegmentSwimmer/3x2").game_maker()
    maker.loaded()
    with multiprocessing.pool.ThreadPool(4) as threads:
        games = threads.map(lambda _: maker(), range(40))
    assert {len(game.action_spaces) for game in games} == {3}


def test_messages_name_the_users_file(tmp_path):
    (tmp_path / "my game.py").write_text(
        "from tests.environments.awkward import Plain\n"
        "class Jam(Exception): pass\n"
        "class Jams(Plain):\n"
        "    def step(self, actions): raise Jam\n"
    )
    with pytest.raises(Exception, match=r"\nmy_game_py\.Jam\n"):
        play(EnvironmentSource(f"{tmp_path}/my game.py:Jams").make(1, seed=0, workers=1), 1)
