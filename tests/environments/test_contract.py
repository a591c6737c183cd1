"""Every environment keeps the promises of `View` and `Step`."""

import copy
import json

import numpy as np
import pytest
import tree

from covey.environments.checks import require_finite
from covey.environments.random_play import random_actions
from covey.environments.registry import TASKS
from covey.environments.spec_files import spec_from_json, spec_to_json
from tests.environments import awkward
from tests.environments.playing import make, play

SHORTENED = {"treasure_collection": {"max_cycles": 10}, "treasure_grid": {"max_cycles": 10}}
CASES = [
    *(
        (factory, {"continuous_actions": continuous, **SHORTENED.get(factory, {})})
        for factory in (*TASKS, *awkward.EITHER_ACTIONS)
        for continuous in (1, 0)
        if factory != "combat"  # Masks need discrete actions.
    ),
    *(("combat", {"scenario": scenario}) for scenario in ("easy", "medium", "hard")),
    ("combat", {"max_cycles": 15}),
    ("rover_tower", {"min_pairs": 1, "max_cycles": 5}),
    *((factory, {}) for factory in awkward.CONTINUOUS_ONLY + awkward.DISCRETE_ONLY),
    (awkward.UnboundedActions, {}),
    (awkward.MaskInInfo, {"groups": {"odd": ["agent_3", "agent_1"]}}),
    ("pettingzoo:mpe2/simple_world_comm", {"max_cycles": 5}),
    ("gymnasium:CartPole-v1", {}),
    ("gymnasium:Blackjack-v1", {}),
    ("gymnasium:Pendulum-v1", {"max_episode_steps": 5}),
]
every_case = pytest.mark.parametrize(
    ("factory", "arguments"),
    CASES,
    ids=["-".join([getattr(f, "__name__", f), *map(str, a.values())]) for f, a in CASES],
)


def layout(nest):
    return tree.map_structure(lambda array: (array.shape, array.dtype), nest)


def assert_equal(first, second):
    tree.map_structure(np.testing.assert_array_equal, first, second)


def check_view(spec, view):
    assert layout(view) == layout(spec.blank_view(3))
    require_finite(spec, view)
    for name, present in view.present.items():
        assert not any(array[~present].any() for array in tree.flatten(view.observation[name]))
        assert not view.first[name][~present].any()
        assert name not in view.legal or view.legal[name][~present].all()


def check_step(spec, before, step):
    check_view(spec, step.reached)
    check_view(spec, step.view)
    assert layout([step.reward, step.discount]) == layout(
        [spec.per_agent(3, fill=np.float32(0))] * 2
    )
    assert layout(step.last) == layout(before.present)
    for name, acted in before.present.items():
        last, discount = step.last[name], step.discount[name]
        assert not any(field[~acted].any() for field in (discount, last))
        assert_equal(step.reached.present[name] & acted, discount == 1)
        assert last[acted & step.over[:, None]].all()
        goes_on = acted & ~last
        assert_equal(step.view.present[name] & ~step.view.first[name], goes_on)
        for field in ("observation", "legal"):
            pair = (getattr(view, field).get(name, ()) for view in (step.view, step.reached))
            for shown, reached in zip(*map(tree.flatten, pair), strict=True):
                assert_equal(shown[goes_on], reached[goes_on])


@every_case
def test_steps_keep_the_contract_and_are_never_written_again(factory, arguments):
    environment = make(factory, copies=3, with_state=True, **arguments)
    spec, rng = environment.spec, np.random.default_rng(0)
    view = environment.reset()
    check_view(spec, view)
    assert_equal(view.first, view.present)
    steps, kept = [], []
    while sum(step.over[0] for step in steps) < 2:
        steps.append(environment.step(random_actions(spec, view, rng)))
        kept.append(copy.deepcopy(steps[-1]))
        check_step(spec, view, steps[-1])
        view = steps[-1].view
    assert np.array_equal(*(np.concatenate(tree.flatten(s), axis=None) for s in (steps, kept)))
    assert spec_from_json(json.loads(json.dumps(spec_to_json(spec), allow_nan=False))) == spec
    environment.close()


RANDOM_TASKS = [task for task in TASKS if task != "junction"]


@pytest.mark.parametrize(
    "factory", [*RANDOM_TASKS, "pettingzoo:mpe2/simple", "gymnasium:CartPole-v1"]
)
def test_a_seed_repeats_and_copies_differ(factory):
    def record(seed):
        opening, steps = play(make(factory, copies=8, seed=seed), 26)
        assert opening.state == ()
        views = [opening, *(step.view for step in steps)]
        return np.stack([tree.flatten(view.observation)[0] for view in views], axis=1)

    first = record(1)
    assert np.array_equal(first, record(1))
    assert not np.array_equal(first, record(2))
    assert len(np.unique(first, axis=0)) > 4
