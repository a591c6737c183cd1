import numpy as np
import pytest

from covey.errors import UsageError
from tests.environments.playing import make, play


def is_noise(view):
    return view.observation["agent"][..., -4:].any(axis=-1)  # Spread leaves these at zero.


def test_faults_are_independent_and_replace_the_whole_observation():
    opening, (step,) = play(make("unreliable_spread", copies=3000, with_state=True), 1)
    faults = np.concatenate([is_noise(opening), is_noise(step.view)], axis=1).astype(float)
    together = faults.T @ faults / 3000
    assert together == pytest.approx(0.04 + 0.16 * np.eye(6), abs=0.025)
    seen, faulty = step.view.observation["agent"], is_noise(step.view)
    assert (seen[~faulty] == step.view.state.reshape(seen.shape)[~faulty]).all()
    quartiles = np.quantile(seen[faulty], [0, 0.25, 0.5, 0.75, 1], axis=0).T
    assert quartiles == pytest.approx(np.tile([-10, -5, 0, 5, 10], (18, 1)), abs=0.8)


def test_the_state_and_the_reward_are_those_of_spread():
    shared = {"copies": 4, "with_state": True, "N": 4, "local_ratio": 0.2}
    ours = make("unreliable_spread", fault_probability=0.5, blind_agent=True, **shared)
    clean = make("spread", continuous_actions=False, **shared)
    for step, expected in zip(play(ours, 25)[1], play(clean, 25)[1], strict=True):
        np.testing.assert_equal(step.reached.state, expected.reached.state)
        np.testing.assert_equal(step.reward, expected.reward)


def test_a_restart_keeps_the_noise_of_the_other_copies():
    task = make("unreliable_spread", copies=20, fault_probability=1)
    task.reset()
    task.elapsed[0] = 24
    step = task.step(task.spec.blank_actions(20))
    same = step.view.observation["agent"] == step.reached.observation["agent"]
    assert step.over.tolist() == [True] + [False] * 19
    assert same[1:].all() and not same[0].any()


def test_the_blind_agent_lacks_only_the_landmarks():
    view = make("unreliable_spread", with_state=True, fault_probability=0, blind_agent=True).reset()
    expected = view.state.reshape(1, 3, 18)
    assert expected[0, 0, 4:10].all()
    expected[0, 0, 4:10] = 0
    assert (view.observation["agent"] == expected).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"fault_probability": 1.5}, "from 0 to 1"), ({"blind_agent": "no"}, "true or false")],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(UsageError, match=message):
        make("unreliable_spread", **arguments)
