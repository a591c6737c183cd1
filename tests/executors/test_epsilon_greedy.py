"""How the Q-learning agents explore, from the trainer's schedules to the executor's actions."""

import functools

import numpy as np
import pytest

from covey.agents import iql, mfq
from covey.errors import UsageError
from tests.trainers.rollout_parts import team

pytestmark = pytest.mark.xdist_group("epsilon_greedy")

SPEC, COPIES = team("scouts", "tower"), 6000
CLOSE = 0.025  # Four standard errors of a frequency among the copies.
UTILITIES = {"scouts": np.array([0.0, 1.0, 2.0]), "tower": np.array([1.0, 0.0, -1.0, 0.5, 0.0])}
LEGAL = np.array([[1, 1, 1], [1, 1, 0], [1, 0, 1]], bool)  # By scout.
GREEDY = {"scouts": [[2], [1], [2]], "tower": [[0, 1]]}
_COMMON = {
    "discount": 0.9,
    "horizon": 0,
    "policy_layers": (2,),
    "dueling": False,
    "previous_action": False,
    "exploration_steps": 100,
}
_SCHEDULES = {
    iql: {"initial_epsilon": 0.8, "final_epsilon": 0.0},
    mfq: {"initial_temperature": 2.0, "final_temperature": 0.5}
    | {"initial_epsilon": 0.0, "final_epsilon": 0.0},
}


def config_of(agent, **changes):
    return agent.Config(**_COMMON | _SCHEDULES[agent] | changes)


class Explorer:
    """A real executor and trainer, whose utilities are `UTILITIES` whatever the agents see."""

    def __init__(self, agent):
        builder, rng = agent.Builder(config_of(agent)), np.random.default_rng(0)
        self.trainer = builder.make_trainer(SPEC, iter(()), seed=0)
        self.trainer._step = lambda batches, progress: {}  # No update is compiled or made.
        self.executor = builder.make_executor(SPEC, None, self.trainer, COPIES, rng)
        self.start = self.trainer.save()
        for name, utilities in UTILITIES.items():
            self.start[f"online/policy/group_{name}/head/w"][:] = 0
            self.start[f"online/policy/group_{name}/head/b"][:] = utilities

    def actions(self, steps=None, updates=1, began_trained=False):
        """Returns `[copy, agent, choice]`, once the trainer has had a turn at `steps`, if any."""
        self.trainer.restore(self.start | {"updates": np.int64(updates)})
        if steps is not None:
            self.trainer.steps = steps
            self.trainer.learn_from(())
        self.executor.began_trained = began_trained
        self.executor.update()
        view = SPEC.blank_view(COPIES)
        view.legal["scouts"][:] = LEGAL
        for present in view.present.values():
            present[:] = True
        return self.executor.select_action(view)


explorer_of = functools.cache(Explorer)


def assert_frequencies(actions, probabilities):
    """`probabilities` maps one choice's legal utilities, with -inf for the others, to its own."""
    choices = [
        *(
            (actions["scouts"][:, i], np.where(LEGAL[i], UTILITIES["scouts"], -np.inf))
            for i in range(3)
        ),
        (actions["tower"][:, 0, 0], UTILITIES["tower"][:2]),
        (actions["tower"][:, 0, 1], UTILITIES["tower"][2:]),
    ]
    for chosen, utilities in choices:
        found = np.bincount(chosen.ravel(), minlength=len(utilities)) / COPIES
        assert not found[np.isinf(utilities)].any(), "an illegal option was chosen"
        np.testing.assert_allclose(found, probabilities(utilities), atol=CLOSE)


def epsilon_greedy(epsilon):
    return lambda q: (
        epsilon * np.isfinite(q) / np.isfinite(q).sum() + (1 - epsilon) * (q == q.max())
    )


def boltzmann(temperature):
    return lambda q: np.exp(q / temperature) / np.exp(q / temperature).sum()


@pytest.mark.parametrize(("steps", "epsilon"), [(0, 0.8), (25, 0.6), (75, 0.2)])
def test_agents_take_a_random_legal_action_as_often_as_the_trainers_schedule_says(steps, epsilon):
    assert_frequencies(explorer_of(iql).actions(steps), epsilon_greedy(epsilon))


def test_with_an_epsilon_of_0_every_agent_takes_its_best_legal_action():
    for name, actions in explorer_of(iql).actions(steps=500).items():
        assert (actions == GREEDY[name]).all() and actions.dtype == np.int32


def test_each_agent_tosses_its_own_coin_and_one_for_all_its_choices():
    actions = explorer_of(iql).actions(steps=50)
    scouts, tower = (actions[name] != GREEDY[name] for name in ("scouts", "tower"))
    strays = np.concatenate([scouts[..., 0], tower.any(axis=-1)], axis=1)
    np.testing.assert_allclose(np.corrcoef(strays.T), np.eye(4), atol=2 * CLOSE)
    # With a coin for each choice, both would stray 0.4 times as often.
    assert tower.all(axis=-1).mean() == pytest.approx(0.4 * 1 / 2 * 2 / 3, abs=CLOSE)


@pytest.mark.parametrize(("steps", "temperature"), [(0, 2.0), (100, 0.5)])
def test_mean_field_agents_sample_the_softmax_of_their_legal_utilities(steps, temperature):
    assert_frequencies(explorer_of(mfq).actions(steps), boltzmann(temperature))


@pytest.mark.parametrize("agent", [iql, mfq], ids=["iql", "mfq"])
def test_before_the_first_update_agents_play_at_random(agent):
    actions = explorer_of(agent).actions(steps=100, updates=0)  # ε is 0, and must not count.
    assert_frequencies(actions, epsilon_greedy(1.0))


@pytest.mark.parametrize(
    ("agent", "probabilities"),
    [(iql, epsilon_greedy(0.8)), (mfq, boltzmann(2.0))],
    ids=["iql", "mfq"],
)
def test_a_policy_that_began_trained_explores_as_its_schedule_starts(agent, probabilities):
    assert_frequencies(explorer_of(agent).actions(updates=0, began_trained=True), probabilities)


@pytest.mark.parametrize(
    ("decay", "epsilons", "temperatures"),
    [
        ("linear", [0.8, 0.6125, 0.425, 0.05, 0.05], [16, 12.25, 8.5, 1, 1]),
        ("exponential", [0.8, 0.4, 0.2, 0.05, 0.05], [16, 8, 4, 1, 1]),
    ],
)
def test_exploration_falls_over_its_steps_and_then_stays(decay, epsilons, temperatures):
    ends = {"initial_epsilon": 0.8, "final_epsilon": 0.05}
    ends |= {"initial_temperature": 16.0, "final_temperature": 1.0}
    config = config_of(mfq, exploration_decay=decay, **ends)
    found = [config.exploration_after(steps) for steps in (0, 25, 50, 100, 1000)]
    assert [x["epsilon"] for x in found] == pytest.approx(epsilons)
    assert [x["temperature"] for x in found] == pytest.approx(temperatures)


def test_an_exponential_decay_may_stay_at_0_but_not_meet_it():
    config = config_of(mfq, exploration_decay="exponential")
    assert [config.exploration_after(steps)["epsilon"] for steps in (0, 50, 100)] == [0, 0, 0]
    with pytest.raises((UsageError, ValueError), match="never meets 0"):
        config_of(iql, exploration_decay="exponential")
