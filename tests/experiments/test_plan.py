"""What Covey chooses for the settings that a user leaves open."""

import dataclasses

import pytest

import covey
from benchmarks.tasks import renamed_spread
from covey.agents import mad4pg, pic, refer, registry
from covey.environments.profile import profile
from covey.environments.registry import EnvironmentSource
from covey.experiments import choices
from covey.experiments.files import experiment_from
from covey.experiments.plan import prepare
from covey.settings import as_values, build
from tests.conformance.variants import REQUIRED, make_builder, settings_of
from tests.environments import awkward

PENDULUM = "gymnasium:Pendulum-v1"


@pytest.fixture
def plan_of(tmp_path):
    def plan(agent, environment, steps, **env_args):
        return prepare(
            covey.Experiment(
                agent=agent,
                environment_factory=environment,
                env_args=env_args,
                steps=steps,
                directory=tmp_path / "run",
            )
        )

    return plan


@pytest.mark.parametrize(("agents", "batch_size"), [(8, 128), (9, 64), (32, 64), (33, 32)])
def test_a_larger_team_gets_a_smaller_batch(plan_of, agents, batch_size):
    plan = plan_of(pic.Builder(), "navigation", 100_000, N=agents)
    assert plan.builder.config.batch_size == batch_size


def test_a_batch_of_sequences_holds_four_times_the_steps(plan_of):
    builder = mad4pg.Builder(mad4pg.Config(recurrent=True))
    config = plan_of(builder, "spread", 100_000, max_cycles=16).builder.config
    assert (config.sequence_length, config.batch_size) == (16, 32)


@pytest.mark.parametrize(
    ("agent", "environment", "steps", "samples_per_insert"),
    [
        (mad4pg, "spread", 2_000_000, 8),  # The least for a vectorised task.
        (mad4pg, "spread", 384_000, 20),  # 60,000 updates of 128 rows, without a discount.
        (mad4pg, "treasure_grid", 128_000, 20),  # 20,000 with one.
        (mad4pg, "spread", 10_000, 64),  # An update for every two steps.
        (refer, PENDULUM, 10_000, 128),  # The same, with a batch of 256.
        (mad4pg, PENDULUM, 600_000, 16),  # The least for an adapted one.
    ],
)
def test_a_short_run_trains_more_on_each_step(
    plan_of, agent, environment, steps, samples_per_insert
):
    config = plan_of(agent.Builder(), environment, steps).builder.config
    assert config.samples_per_insert == samples_per_insert


@pytest.mark.parametrize(
    ("length", "copies", "period"), [(1, 100, 2000), (25, 20, 2000), (1000, 1, 5000)]
)
def test_long_episodes_get_fewer_copies_and_evaluations(plan_of, length, copies, period):
    settings = plan_of(mad4pg.Builder(), "spread", 40_000, max_cycles=length).settings
    assert (settings.num_copies, settings.evaluation_period) == (copies, period)


def test_an_adapted_environment_trains_for_five_times_the_steps_that_it_evaluates(plan_of):
    settings = plan_of(mad4pg.Builder(), PENDULUM, 40_000).settings  # 200 steps in an episode.
    assert (settings.evaluation_episodes, settings.evaluation_period) == (3, 5 * 3 * 200)


def test_a_copy_under_another_name_gets_the_settings_of_the_original(plan_of):
    original, copy = (
        plan_of(mad4pg.Builder(), x, 200_000, continuous_actions=True)
        for x in ("pettingzoo:mpe2/simple_spread", renamed_spread.parallel_env)
    )
    assert (original.builder.config, original.settings) == (copy.builder.config, copy.settings)


@pytest.mark.parametrize("agent", registry.AGENTS)
def test_every_choice_is_shown_with_a_reason_and_only_advice_depends_on_the_clock(agent):
    builder = make_builder(agent, settings_of(agent, REQUIRED))
    continuous = registry.CONTINUOUS in registry.AGENTS[agent].actions
    source = EnvironmentSource(awkward.Plain, {"continuous_actions": continuous})
    open_ended = covey.Experiment(agent=builder, environment_factory=awkward.Plain)
    facts = profile(source, builder.needs_state)
    fast, slow = (dataclasses.replace(facts, seconds_per_step=x) for x in (1e-6, 1.0))
    (experiment, reasons), (slower, _) = (choices.resolved(open_ended, x) for x in (fast, slow))
    assert (slower.agent.config, slower.settings) == (experiment.agent.config, experiment.settings)

    lines = choices.explained(experiment, reasons, fast)
    before, after = (
        as_values(x.agent.config) | as_values(x.settings) for x in (open_ended, experiment)
    )
    of_rivals = {
        "opponents",
        "sides",
        "sample",
        "pool_share",
        "pool_random_share",
        "pool_epsilon",
        "pool_period",
    }
    unused = of_rivals | experiment.agent.config.unused_settings().keys()
    chosen = {x for x in after if before[x] != after[x]} - unused
    assert {line.split()[0] for line in lines} == chosen > {"discount", "num_copies"}
    assert "the agent's choice" not in "".join(lines)
    advice = choices.explained(experiment, reasons, slow)[len(lines) :]
    assert len(advice) == ("samples_per_insert" in chosen)


def test_a_warm_start_holds_the_policy_for_a_quarter_of_its_updates():
    builder = mad4pg.Builder(mad4pg.Config(batch_size=100, samples_per_insert=10))
    cold = covey.Experiment(agent=builder, environment_factory="spread", steps=200_000)
    facts = profile(cold.source, with_state=False)
    both = cold, dataclasses.replace(cold, init_from="runs/smaller")
    assert [choices.resolved(x, facts)[0].settings.critic_warm_up for x in both] == [0, 5000]


def chosen_for(**values):
    return prepare(
        experiment_from({"agent": "mad4pg", "env": "spread"} | values, None)
    ).builder.config


@pytest.mark.parametrize(
    ("values", "chosen"),
    [
        ({}, ("graph", False, (96, 96))),
        ({"critic": "centralised", "critic_layers": 8}, ("graph", False, (8,))),
        ({"team_reward": "agent_0"}, ("graph", True, (96, 96))),
        ({"env": "pettingzoo:mpe2/simple_spread"}, ("graph", True, (96, 96))),
        (
            {"env": "pettingzoo:mpe2/simple_spread", "critic_body": "graph"},
            ("graph", False, (96, 96)),
        ),
        ({"env": "speaker_listener"}, ("mlp", False, (128, 128))),
        ({"env": PENDULUM}, ("mlp", False, (128, 128))),
        ({"critic": "state"}, ("mlp", False, (128, 128))),
        ({"critic": "centralised", "env_args": {"N": 9}}, ("mlp", False, (128, 128))),
        ({"agent": "maddpg"}, ("mlp", False, (128, 128))),
    ],
)
def test_mad4pg_takes_a_graph_critic_for_agents_of_one_kind(values, chosen):
    config = chosen_for(**values)
    assert (config.critic_body, config.graph_identity, config.critic_layers) == chosen


@pytest.mark.parametrize(
    ("values", "chosen"),
    [
        ({}, (1, 0.1, 0.003, 0.5, 0.01)),
        ({"action_noise": 0.2, "output_penalty": 0.01}, (0.2, 1, 0.01, 0, 0)),
        ({"env_args": {"continuous_actions": False}}, (1, 0.1, 0.0001, 0, 0)),
    ],
)
def test_noise_or_a_penalty_that_the_user_sets_is_used_alone(values, chosen):
    x = chosen_for(**values)
    penalties = x.output_penalty, x.output_slack, x.mean_penalty
    assert (x.action_noise, x.min_noise_share, *penalties) == chosen


@pytest.mark.parametrize("agent", ["mad4pg", "refer", "maac", "mappo", "lica"])
@pytest.mark.parametrize(
    ("limit", "given", "chosen"),
    [(400, {}, (1, 400)), (401, {}, (0.995, 0)), (25, {"discount": 0.9}, (0.9, 0))],
)
def test_it_learns_an_episodes_plain_sum_unless_that_is_long(agent, limit, given, chosen):
    arguments = {"max_cycles": limit, "continuous_actions": agent == "refer"}
    config = chosen_for(agent=agent, env_args=arguments, **given)
    assert (config.discount, config.horizon) == chosen
    assert build(type(config), as_values(config)) == config


@pytest.mark.parametrize(
    ("values", "chosen"),
    [
        ({}, (0.99, 0)),
        ({"agent": "coma"}, (0.99, 0)),
        ({"discount": 1}, (1, 50)),
        ({"env_args": {"max_episode_steps": 401}, "env": "gymnasium:FrozenLake8x8-v1"}, (0.995, 0)),
        ({"env": "gymnasium:FrozenLake8x8-v1"}, (0.9975, 0)),  # It declares all else.
        ({"agent": "maac"}, (1, 50)),
        ({"env": "lbforaging:5x5-4p-1f"}, (1, 50)),  # Random play mostly finds its food.
    ],
)
def test_ppos_family_prefers_a_sparse_reward_sooner(values, chosen):
    config = chosen_for(**{"agent": "mappo", "env": "lbforaging:8x8-2p-2f-coop"} | values)
    assert (config.discount, config.horizon) == chosen


@pytest.mark.parametrize(
    ("limit", "given", "chosen"),
    [(25, {}, (0.85, 1)), (100, {}, (0.9625, 1)), (25, {"discount": 0.97}, (1, 0.97))],
)
def test_macaacs_discount_rises_to_the_plain_sum_unless_the_user_gives_one(limit, given, chosen):
    task = {"env": "constrained_navigation", "env_args": {"max_cycles": limit}}
    config = chosen_for(agent="macaac", **task, **given)
    assert (config.initial_discount, config.discount) == chosen
