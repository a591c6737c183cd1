import numpy as np
import pytest
from gymnasium import spaces

from covey.errors import UsageError
from covey.specs import ArraySpec, DiscreteAction
from tests.environments import awkward
from tests.environments.playing import make, over_time, play


def members(environment):
    return {name: group.agents for name, group in environment.spec.groups.items()}


def test_agents_that_die_join_late_and_live_for_one_step():
    opening, steps = play(make(awkward.ComingAndGoing), 6)

    def timeline(read):
        return " ".join("".join(map(str, np.int8(row))) for row in over_time(steps, read))

    assert opening.present["agent"].tolist() == [[True, True, False, False]]
    assert timeline(lambda s: s.view.present["agent"]) == "1101 1000 1010 1010 1010 1100"
    assert timeline(lambda s: s.view.first["agent"]) == "0001 0000 0010 0000 0000 1100"
    assert timeline(lambda s: s.discount["agent"]) == "1100 1000 1000 1010 1010 1010"
    assert timeline(lambda s: s.last["agent"]) == "0000 0101 0000 0000 0000 1010"
    assert over_time(steps, lambda s: s.over) == [False] * 5 + [True]


@pytest.mark.parametrize("factory", [awkward.MixedEndings, awkward.as_aec])
def test_one_agent_terminates_as_the_other_meets_the_time_limit(factory):
    end = play(make(factory), 6)[1][-1]
    assert end.discount["agent"].tolist() == [[0, 1]]
    assert end.reached.observation["agent"][0, :, 0].tolist() == [0, 6]
    assert end.view.observation["agent"][0, :, 0].tolist() == [0, 0]


def test_an_agent_cut_short_alone_is_reached_but_acts_no_more():
    class CutShort(awkward.Plain):
        def step(self, actions):
            result = super().step(actions)
            if self.time == 1:
                result[3][self.agents.pop()] = True
            return result

    step = play(make(CutShort), 3)[1][0]
    assert step.reached.present["agent"].tolist() == [[True, True]]
    assert step.view.present["agent"].tolist() == [[True, False]]
    assert (step.discount["agent"].tolist(), step.over[0]) == ([[1, 1]], False)


def test_an_agent_that_leaves_unflagged_terminates_and_may_return():
    class Vanishing(awkward.Plain):
        def joins(self, agent):
            return self.time in (0, 2)

        def step(self, actions):
            result = super().step(actions)
            if self.time == 1:
                del result[0][self.agents.pop()]
            return result

    gone, back = play(make(Vanishing), 2)[1]
    assert gone.discount["agent"].tolist() == [[1, 0]]
    assert gone.last["agent"].tolist() == back.view.first["agent"].tolist() == [[False, True]]


def test_finished_agents_that_stay_listed_are_absent():
    class Lingering(awkward.Plain):
        def step(self, actions):
            self.agents = list(self.possible_agents)
            result = super().step({agent: np.float32([0]) for agent in self.agents})
            self.agents = list(self.possible_agents)
            return result

        def terminates(self, agent):
            return agent == "agent_1"

    steps = play(make(Lingering), 6)[1]
    assert over_time(steps, lambda s: s.reached.present["agent"]) == [[True, False]] * 6
    assert steps[-1].over[0]


def test_groups_go_by_prefix_and_spaces():
    assert members(make(awkward.UnlikeNamesakes)) == {
        "agent_kind1": ("agent_0", "agent_2"),
        "agent_kind2": ("agent_1",),
    }
    assert members(make(awkward.OddIds)) == {
        "agent": ("7", "3"),
        "alice": ("alice",),
        "blue_team": ("blue-team 1",),
        "red": ("('red', 0)", "('red', 1)"),
    }
    solo = type("Solo", (awkward.Plain,), {"possible_agents": ["pilot"]})
    assert members(make(solo)) == {"agent": ("pilot",)}


def test_nested_observations_keep_their_structure_and_values():
    environment = make(awkward.NestedObservations)
    assert environment.spec.groups["agent"].observation == {
        "bytes": ArraySpec((2,)),
        "dice": ArraySpec((2,), "int32", (2, 7), (-1, 0)),
        "flags": ArraySpec((2,)),
        "pair": (ArraySpec((), "int32", (2,), (5,)), ArraySpec((2,))),
        "precise": ArraySpec((2,)),
        "scalar": ArraySpec(()),
    }
    seen = play(environment, 2)[1][-1].view.observation["agent"]
    cue = seen["precise"][0, 1, 1]
    assert seen["bytes"][0, 1].tolist() == [200, cue]
    assert seen["dice"][0, 1].tolist() == [cue - 1, 2]
    assert (seen["pair"][0][0, 1], seen["scalar"][0, 1]) == (5 + cue, 2)


def test_images_stay_bytes():
    assert make(awkward.Images).spec.groups["agent"].observation == ArraySpec((8, 8, 3), "uint8")


def test_rewards_may_be_ints_or_arrays():
    environment = make(awkward.OddRewards)
    cue = environment.reset().observation["agent"][..., 1:]
    reward = environment.step({"agent": cue - np.float32([[0], [0.5]])}).reward
    assert reward["agent"].tolist() == [[1, 0.75]]


def test_reused_buffers_are_copied_before_the_reset():
    steps = play(make(awkward.ReusedBuffers, with_state=True), 6)[1]
    assert over_time(steps, lambda s: s.reached.observation["agent"][:, 0, 0]) == [1, 2, 3, 4, 5, 6]
    assert over_time(steps, lambda s: s.reached.state[:, 0]) == [1, 2, 3, 4, 5, 6]
    assert over_time(steps, lambda s: s.view.state[:, 0]) == [1, 2, 3, 4, 5, 0]


@pytest.mark.parametrize(
    ("factory", "action", "expected"),
    [
        (awkward.LopsidedBounds, [-1.0] * 4, awkward.LopsidedBounds.LOW),
        (awkward.LopsidedBounds, [1.0] * 4, awkward.LopsidedBounds.HIGH),
        (awkward.LopsidedBounds, [0, 9, 0, -9.0], [[1.5, 0.1], [100.15, 0.7]]),
        (awkward.UnboundedActions, [70.0, 0, 2, 3, -9], [70, 2, 5, -5, -9]),
        (awkward.ShiftedDiscrete, [0], -1),
        (awkward.SeveralChoices, [1, 0, 3, 0], [[1, -1], [13, 5]]),
        (awkward.BinaryActions, [1, 0, 1], [1, 0, 1]),
        (awkward.WholeNumberBox, [0, 3], [-1, 2]),
    ],
)
def test_actions_arrive_in_the_environments_units(factory, action, expected):
    received = []

    class Recording(factory):
        def is_legal(self, agent, action):
            received.append(action)
            return True

    environment = make(Recording)
    environment.reset()
    environment.step({"agent": np.tile(action, (1, 2, 1))})
    np.testing.assert_allclose(received, [expected] * 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("factory", "observation"),
    [
        (awkward.MaskInInfo, ArraySpec((2,))),
        (awkward.MaskInObservation, {"observation": ArraySpec((2,))}),
    ],
)
def test_masks_reach_the_view_also_for_agents_that_join_late(factory, observation):
    environment = make(factory)
    (group,) = environment.spec.groups.values()
    assert (group.observation, group.action) == (observation, DiscreteAction((), (3,), (0,), True))
    steps = play(environment, 6)[1]
    assert np.int8(steps[3].view.legal["agent"][0]).tolist() == [[1, 0, 1], [1, 1, 1]] * 2
    assert steps[5].reached.legal["agent"].all()  # A mask of zeros would spoil the bootstrap.


def test_without_a_state_the_observations_are_joined():
    view = play(make(awkward.UnlikeNamesakes, with_state=True), 2)[1][-1].view
    assert view.state.tolist() == [[2, view.state[0, 1]] * 4]
    view = make(awkward.DiscreteObservations, with_state=True).reset()
    assert view.state.tolist() == [np.eye(2)[view.observation["agent"][0]].ravel().tolist()]
    state = make(awkward.Images, copies=8, with_state=True).reset().state
    assert (state.dtype, state.shape, state.max()) == (np.uint8, (8, 384), 255)


def test_an_attribute_named_state_is_not_a_global_state():
    assert make("pettingzoo:classic/rps", with_state=True).spec.state == ArraySpec((8,))


def test_no_state_is_asked_for_once_every_agent_has_terminated():
    class StateOfTheLiving(awkward.OneStep):
        def state(self):
            return np.concatenate([self.observe(agent) + 1 for agent in self.agents])

    (step,) = play(make(StateOfTheLiving, with_state=True), 1)[1]
    assert not step.reached.state.any() and step.view.state.all()


def test_multiwalker_has_a_state_after_a_walker_falls():
    pytest.importorskip("Box2D")
    environment = make("pettingzoo:sisl/multiwalker", with_state=True, terminate_on_fall=False)
    views = [step.view for step in play(environment, 200)[1]]
    view = next(view for view in views if not view.present["walker"].all())
    assert np.array_equal(view.state, view.observation["walker"].reshape(1, -1))


@pytest.mark.parametrize(("factory", "message"), awkward.REFUSED.items())
def test_refusals_name_the_agent_the_field_and_the_remedy(factory, message):
    with pytest.raises(UsageError, match=message):
        play(make(factory), 6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"possible_agents": []}, "no possible_agents"),
        ({"possible_agents": [1, "1"]}, "read the same as text"),
        ({"joins": lambda *_: False}, "empty after reset"),
        ({"reset": lambda _: {}}, "old Gym API"),
        ({"observe": lambda *_: None}, "'agent_0': observation is None"),
        ({"observe": lambda *_: [1, [2, 3]]}, "'agent_0': observation is ragged"),
        ({"reward": lambda *_: None}, "'agent_0': its reward is None"),
        ({"step": lambda *_: ({}, {}, {}, {}, {})}, "'agent_0': its observation is missing"),
        ({"step": lambda *_: ({}, 1.0, {}, {}, {})}, "rewards as a float"),
        ({"state": lambda _: {"map": 1}}, r"state\(\) returned a dict"),
        ({"state": lambda self: np.zeros(2 + self.time)}, r"state\(\) has shape \(3,\)"),
        ({"action_space": spaces.Discrete(2)}, "Make it a method"),
        ({"action_space": lambda *_: spaces.Discrete(10**9)}, "the limit is 65,536"),
    ],
)
def test_other_faults_are_explained(changes, message):
    with pytest.raises(UsageError, match=message):
        play(make(type("Faulty", (awkward.Plain,), changes), with_state=True), 2)


def test_every_copy_is_closed_also_after_a_refusal():
    built = []

    def recorded(cls):
        return lambda: built.append(cls()) or built[-1]

    make(recorded(awkward.Plain), copies=2, with_state=True).close()
    with pytest.raises(UsageError):
        make(recorded(awkward.TextActions))
    assert [environment.closed for environment in built] == [True] * 3


def test_copies_must_be_separate_objects():
    only = awkward.Plain()
    with pytest.raises(UsageError, match="same environment twice"):
        make(lambda: only, copies=2)


def test_an_aec_environment_plays_like_its_parallel_form():
    from mpe2.simple_tag import simple_tag

    aec, parallel = (play(make(f), 26)[1] for f in (simple_tag.env, "pettingzoo:mpe2/simple_tag"))
    for read in (lambda s: s.view.observation["adversary"], lambda s: s.reward["agent"]):
        assert over_time(aec, read) == over_time(parallel, read)


def test_pursuit_by_name():
    environment = make("pettingzoo:sisl/pursuit", n_pursuers=2, max_cycles=3)
    assert environment.spec.groups["pursuer"].observation == ArraySpec((7, 7, 3), "uint8")
    assert environment.time_limit == 3
    assert over_time(play(environment, 3)[1], lambda s: s.over) == [False, False, True]
