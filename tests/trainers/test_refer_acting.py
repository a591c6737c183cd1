"""What the ReF-ER agent does in an environment, what it stores, and what it refuses."""

import contextlib
import re

import numpy as np
import pytest
import tree

from covey.agents import refer, registry
from covey.environments.conversion import to_environment
from covey.environments.profile import profile
from covey.environments.registry import EnvironmentSource
from covey.errors import UsageError
from covey.specs import BoxAction
from tests.replay.parts import saved_pieces, serving
from tests.trainers.refer_in_numpy import log_prob, squashed_log_prob

pytestmark = pytest.mark.xdist_group("refer_acting")

COPIES = 400


def play(updates):
    """Returns the actions of one step of `spread`, and what replay holds of them, by name."""
    source = EnvironmentSource("spread")
    facts = profile(source, with_state=False)
    builder = refer.Builder(
        refer.Config(policy_deviation=0.3, learn_deviation=True, replay_size=1000)
    )
    builder = builder.with_config(builder.resolve(facts, steps=1000))
    trainer = builder.make_trainer(facts.spec, iter(()), seed=0)
    state, head = trainer.save(), "online/policy/group_agent/head"
    state[f"{head}/w"] *= 0
    state[f"{head}/b"][:] = 1
    trainer.restore(state | {"updates": np.int64(updates)})

    rng, tables = np.random.default_rng(0), builder.make_tables(facts.spec)
    with (
        serving(*tables) as replay,
        contextlib.closing(source.make(COPIES, seed=0)) as environment,
        contextlib.closing(builder.make_adder(tables, replay, rng)) as adder,
    ):
        executor = builder.make_executor(facts.spec, adder, trainer, COPIES, rng)
        executor.update()
        view = environment.reset()
        executor.observe_first(view)
        actions = executor.select_action(view)
        executor.observe(actions, environment.step(actions))
        adder.write(flush=True)
        pieces = saved_pieces(replay, tables[0])
    rows = tree.map_structure(lambda *x: np.concatenate(x), *pieces)
    stored = {name.split("/")[-1]: x for name, x in rows.items() if "behaviour" in name}
    return actions["agent"], stored | {"action": rows["action/agent"]}, executor._extras


@pytest.fixture(scope="module")
def played():
    return play(updates=1)


def test_each_copy_and_agent_samples_its_own_noise_with_the_chosen_stddev(played):
    unsquashed = np.arctanh(played[0])
    assert unsquashed.mean(axis=0) == pytest.approx(4 * np.tanh(1 / 4), abs=0.06)
    assert np.cov(unsquashed.reshape(COPIES, -1).T) == pytest.approx(
        0.3**2 * np.eye(unsquashed[0].size), abs=0.025
    )


def test_replay_holds_the_behaviour_and_the_action_before_its_tanh(played):
    actions, stored, _ = played
    assert sorted(stored["action"].flat) == sorted(actions.flat)
    assert stored["mean"] == pytest.approx(4 * np.tanh(1 / 4))
    assert np.tanh(stored["unsquashed_action"]) == pytest.approx(stored["action"])
    expected = log_prob(stored["unsquashed_action"], stored["mean"], 0.3)
    assert stored["log_prob"] == pytest.approx(expected, abs=1e-4)
    assert np.exp(stored["log_stddev"]) == pytest.approx(0.3)


def test_a_steps_entropy_is_that_of_the_action_after_its_tanh(played):
    actions, _, extras = played
    expected = -squashed_log_prob(np.arctanh(np.float64(actions)), 4 * np.tanh(1 / 4), 0.3)
    assert extras["entropy"]["agent"] == pytest.approx(expected, abs=1e-3)


def test_before_the_first_update_it_samples_around_zero_and_stores_that():
    actions, stored, _ = play(updates=0)
    assert np.arctanh(actions).mean(axis=0) == pytest.approx(0, abs=0.06)
    assert not stored["mean"].any()
    expected = log_prob(stored["unsquashed_action"], 0, 0.3)
    assert stored["log_prob"] == pytest.approx(expected, abs=1e-4)


def test_a_sample_of_zero_is_the_centre_of_the_action_space():
    actions = to_environment(BoxAction((1,), (2.0,), (10.0,)), np.tanh([[-30.0], [0.0], [30.0]]))
    assert actions.tolist() == [[2], [6], [10]]


def test_discrete_actions_are_refused_with_the_names_of_agents_that_serve_them():
    facts = profile(EnvironmentSource("spread", {"continuous_actions": False}), with_state=False)
    with pytest.raises(UsageError, match="'agent_0' has discrete actions") as refusal:
        refer.Builder().resolve(facts, steps=1000)
    named = re.findall(r"[\w-]+", str(refusal.value).rpartition(":")[2])
    assert "mad4pg" in named
    for agent in named:
        assert registry.builder_type(agent)().resolve(facts, steps=1000).discount == 1
