"""Labels, from `accumulators` and from the infos of a user's environment."""

import gymnasium
import numpy as np
import pytest

import covey
from covey.agents import ppo
from covey.environments.profile import profile
from covey.environments.registry import EnvironmentSource
from covey.environments.signals import LABELS
from tests.environments.playing import make, play


def test_accumulators_labels_and_rewards_follow_from_the_sum_of_what_was_seen():
    task, position = make("accumulators", copies=50), np.full((50, 5, 2), -0.999)
    assert not task.reset().observation["agent"].any()
    for time in range(1, 11):
        classes = np.digitize(position.mean(axis=-1), np.linspace(-0.8, 0.8, 9))
        step = task.step({"agent": np.full((50, 1, 1), 3)})
        assert step.reward["agent"][:, 0] == pytest.approx(-abs(classes.mean(axis=1) - 3))
        assert step.over.tolist() == [time == 10] * 50
        change = step.view.observation["agent"].reshape(50, 5, 2)
        position = position + change if time < 10 else np.full_like(position, -0.999)
        assert 0 <= change.min() <= change.max() <= 0.6 and position.max() < 0.99901
        classes = np.digitize(position.mean(axis=-1), np.linspace(-0.8, 0.8, 9))
        labels = [step.extras[LABELS][f"node_{node}"]["agent"][:, 0] for node in (2, 3, 4, 5)]
        assert np.array_equal(np.stack(labels, axis=1), classes[:, 1:])
    assert not step.discount["agent"].any()


class Counter(gymnasium.Env):
    """Counts to 3. `form` turns the count into what the info holds."""

    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(2)

    def __init__(self, form=lambda count: {"count": count}):
        self._form = form

    def reset(self, *, seed=None, options=None):
        self._count = 0
        return 0, {"label": self._form(0)}

    def step(self, action):
        self._count += 1
        return self._count, 0.0, self._count == 3, False, {"label": self._form(self._count)}


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        (np.int8, {"label": [1, 2, 0]}),
        (lambda x: np.array([x, 5]), {"label_0": [1, 2, 0], "label_1": [5, 5, 5]}),
        (lambda x: {"odd": x == 1, "late": x or None}, {"odd": [1, 0, 0], "late": [1, 2, np.nan]}),
    ],
)
def test_a_steps_labels_are_those_of_the_next_observation_also_after_a_reset(form, expected):
    _, steps = play(make(lambda: Counter(form), groups={"solo": ["agent"]}), 3)
    found = {name: [x.extras[LABELS][name]["solo"].item() for x in steps] for name in expected}
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(
    ("factory", "labels", "message"),
    [
        ("recall", {}, r'reports none.*infos\[agent\]\["label"\]'),
        (Counter, {}, "--set 'labels={count=3}'"),
        (Counter, {"cuont": 3}, "Did you mean 'count'"),
    ],
)
def test_an_auxiliary_without_its_labels_is_refused_with_the_remedy(factory, labels, message):
    builder = ppo.Builder(ppo.Config(auxiliary="head", labels=labels))
    with pytest.raises(covey.UsageError, match=message):
        builder.resolve(profile(EnvironmentSource(factory, {}), with_state=False), steps=1000)


@pytest.mark.parametrize(("oracle", "expected"), [(False, 0.87), (True, 0.875)])
def test_merging_pays_once_for_a_driver_whose_label_the_evidence_shows(oracle, expected):
    task, evidence = make("merging", copies=10_000, oracle=oracle), 0
    view = task.reset()
    for time in range(10):
        gap, acceleration = np.split(view.observation["agent"][:, 0], 2, axis=1)
        evidence += acceleration * (1 if oracle else gap)
        choice = np.pad(evidence, [(0, 0), (0, 1)]).argmax(axis=1)
        step = task.step({"agent": choice[:, None, None].astype(np.int32)})
        if time == 8:
            label = step.extras["labels"]["driver_1"]["agent"][:, 0]
            assert not step.reward["agent"].any() and np.mean((evidence[:, 1] > 0) == label) > 0.98
        view = step.view
    assert step.over.all()
    assert step.reward["agent"].mean() == pytest.approx(expected, abs=0.015)
