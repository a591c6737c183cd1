import numpy as np
import pytest
from gymnasium import spaces

from covey.environments.conversion import to_environment, view_from_dicts
from covey.environments.random_play import random_actions
from covey.errors import UsageError
from covey.specs import BoxAction, DiscreteAction
from tests.environments import awkward
from tests.environments.playing import make


def test_missing_agents_are_absent_and_ids_need_not_be_text():
    view = view_from_dicts(make(awkward.OddIds).spec, {3: [1, 2], ("red", 0): [3, 4]})
    assert view.observation["agent"].tolist() == [[[0, 0], [1, 2]]]
    assert view.present["red"].tolist() == [[True, False]]
    assert view.present["alice"].tolist() == [[False]]


@pytest.mark.parametrize("factory", [awkward.MaskInInfo, awkward.MaskInObservation])
def test_masks_are_read_from_either_place(factory):
    view = view_from_dicts(make(factory).spec, *factory().reset())
    assert np.int8(view.legal["agent"][0]).tolist() == [[0, 1, 1]] * 2 + [[1, 1, 1]] * 2


def test_forgotten_infos_and_unknown_agents_are_refused():
    spec = make(awkward.MaskInInfo).spec
    with pytest.raises(UsageError, match="infos too"):
        view_from_dicts(spec, {"agent_0": [0, 0]})
    with pytest.raises(UsageError, match="Did you mean 'agent_0'"):
        view_from_dicts(spec, {"agent0": [0, 0]})


def test_pixels_that_are_not_bytes_are_refused():
    with pytest.raises(UsageError, match=r"holds 0.5.*whole numbers from 0 to 255"):
        view_from_dicts(make(awkward.Images).spec, {"agent_0": np.full((8, 8, 3), 0.5)})


def test_actions_take_the_environments_shape_under_any_leading_axes():
    box = BoxAction((2, 1), (0.0, -4.0), (1.0, 0.0))
    assert to_environment(box, np.float32([0, 0.5])).tolist() == [[0.5], [-1]]
    assert to_environment(box, np.zeros((3, 4, 2))).shape == (3, 4, 2, 1)
    choice = DiscreteAction((), (3,), (-1,))
    assert to_environment(choice, np.int32([[[0], [2]]])).tolist() == [[-1, 1]]


def test_the_extremes_stay_inside_bounds_that_float32_cannot_hold():
    space = spaces.Box(-0.1, 0.3, (2,), np.float64)
    action = to_environment(BoxAction((2,), (-0.1, -0.1), (0.3, 0.3)), np.float32([-1, 1]))
    assert space.contains(action) and action == pytest.approx([-0.1, 0.3], rel=1e-6)


def test_random_actions_are_uniform_over_the_legal_ones():
    rng, spec = np.random.default_rng(0), make(awkward.MaskPerChoice).spec
    view = spec.blank_view(2000)
    view.legal["agent"][..., 3] = False
    actions = random_actions(spec, view, rng)["agent"]
    assert actions.dtype == np.int32
    assert np.bincount(actions[..., 0].ravel()) / 4000 == pytest.approx([0.5, 0.5], abs=0.03)
    assert np.bincount(actions[..., 1].ravel()) / 4000 == pytest.approx([0.5, 0, 0.5], abs=0.03)

    spec = make(awkward.LopsidedBounds).spec
    actions = random_actions(spec, spec.blank_view(2000), rng)["agent"]
    assert np.quantile(actions, [0, 0.25, 1]) == pytest.approx([-1, -0.5, 1], abs=0.03)
