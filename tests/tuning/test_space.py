import pytest

from covey.agents.registry import AGENTS
from covey.experiments.files import experiment_from
from covey.experiments.plan import prepare
from covey.runs.config_file import nested
from covey.tuning import space, tuning
from covey.tuning.request import Request
from covey.tuning.space import Range
from tests.cli.commands import refusal

MAPPO = {"agent": "mappo", "env": "spread"}


def searched(tmp_path, **description):
    return tuning.planned(Request.of(MAPPO | description, tmp_path / "out")).space


@pytest.mark.parametrize(
    ("key", "given", "expected"),
    [
        ("policy_learning_rate", "1e-4..1e-2", Range(low=1e-4, high=1e-2, log=True)),
        ("policy_learning_rate", "0.0003 .. 0.003", Range(low=3e-4, high=3e-3, log=True)),
        ("policy_learning_rate", "1e-4..1e-2:linear", Range(low=1e-4, high=1e-2, log=False)),
        ("clip_range", "0.1...0.4 log", Range(low=0.1, high=0.4, log=True)),
        ("gae_lambda", "0..1", Range(low=0.0, high=1.0, log=False)),
        ("gae_lambda", {"low": 0, "high": 1}, Range(low=0.0, high=1.0, log=False)),
        ("policy_epochs", "2..1e1", Range(low=2, high=10, log=False)),
        ("policy_layers", [[8, 8], (16,), [8, 8]], [[8, 8], [16]]),
        ("num_copies", [4, 8], [4, 8]),
    ],
)
def test_a_space_is_read_in_its_settings_type(key, given, expected):
    (read,) = space.parsed({key: given}, MAPPO).values()
    assert read == expected
    assert [*map(type, space.corners(read))] == [*map(type, space.corners(expected))]


def test_a_learners_setting_goes_by_its_group():
    values = MAPPO | {"learners": {"prey": {"agent": "ddpg"}}}
    assert space.parsed({"prey": {"n_step": "1..5"}}, values) == {
        "prey.n_step": Range(low=1, high=5, log=False)
    }


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--space=clip_rnge=0.1..0.3", "clip_range"),
        ("--space=n_step=1..5", "mappo has no setting 'n_step'"),
        ("--space=gae_lambda=0.5..2", "gae_lambda = 2.0"),
        ("--space=gae_lambda=1..0", "should rise"),
        ("--space=gae_lambda=0..1:log", "begin above 0"),
        ("--space=gae_lambda=0..inf", "it should be a list of values, a range"),
        ("--space=gae_lambda=0.5-0.9", "has 1 values"),
        ("--space=policy_epochs=1.5..3", "a range of whole numbers"),
        ("--space=recurrent=0..1", "a list of values, and no range"),
        ("--space=rollouts=1,000,2,000", "write 1,000"),
        ("--space=steps=10..20", "cannot be searched"),
        ("--space=evaluation_episodes=1,2", "cannot be searched"),
        ("--space=env_args.N=2,3", "cannot be searched"),
        ("--space=prey.n_step=2,3", "group of a learner"),
        ("--space=memory_size=8,16", "without effect: it needs recurrent"),
        ("--space=clip_range=0.1,0.2 --set=clip_range=0.3", "both a value and a space"),
        ("--seeds=1", "seeds = 1"),
        ("--trials=1e6", "trials = 1000000"),
        ("--set=trails=5", "trials"),
        ("--env=nowhere", "nowhere"),
        ("--env=", "name the env: give --env"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(flags, cause, tmp_path):
    out = tmp_path / "out"
    assert cause in refusal("tune", "mappo", "--env=spread", "--out", out, *flags.split())
    assert not out.exists()


def test_an_error_in_a_file_names_its_line(tmp_path):
    path = tmp_path / "a.toml"
    path.write_text('agent = "mappo"\nenv = "spread"\n[space]\nclip_range = 0.2\n')
    assert f"{path}, line 4: the space of clip_range is 0.2" in refusal("tune", path)


def test_a_folder_of_somebody_elses_is_left_alone(tmp_path):
    (tmp_path / "study.db").write_text("mine")
    assert "is no search" in refusal("tune", "mappo", "--env=spread", "--out", tmp_path)
    assert [x.name for x in tmp_path.iterdir()] == ["study.db"]


def test_the_agents_space_follows_the_task_and_leaves_what_the_user_set(tmp_path):
    continuous = searched(tmp_path, clip_range=0.3)
    assert continuous["policy_learning_rate"] == Range(low=0.0003, high=0.009, log=True)
    assert "initial_deviation" in continuous
    assert continuous.keys().isdisjoint(["clip_range", "entropy_weight", "max_kl", "discount"])
    discrete = searched(tmp_path, env_args={"continuous_actions": False})
    assert discrete["entropy_weight"] == Range(low=0.005, high=0.2, log=True)
    assert "initial_deviation" not in discrete


def test_the_users_space_replaces_or_extends_the_agents(tmp_path):
    own = {"recurrent": [False, True], "memory_size": [8, 16], "clip_range": [0.1, 0.2]}
    assert searched(tmp_path, space=own) == own
    extended = searched(tmp_path, space=own, extend=True)
    assert extended.items() >= own.items() and "policy_learning_rate" in extended


TASKS = {"macaac": "constrained_navigation", "multi-explore": "treasure_grid"}


@pytest.mark.full
@pytest.mark.parametrize("agent", AGENTS)
def test_each_agent_brings_a_space_that_holds_its_defaults_and_can_be_trained(agent, tmp_path):
    values = {"agent": agent, "env": TASKS.get(agent, "spread")}
    if agent not in TASKS:
        values["env_args"] = {"continuous_actions": "continuous" in AGENTS[agent].actions}
    search = tuning.planned(Request.of(values, tmp_path))
    assert len(search.space) >= 4 and any("learning_rate" in key for key in search.space)
    for key, dimension in search.space.items():
        default = search.defaults[key]
        if isinstance(dimension, Range):
            assert dimension.low <= default <= dimension.high, key
        else:
            assert (list(default) if isinstance(default, tuple) else default) in dimension
    for end in (0, -1):
        corner = {key: space.corners(x)[end] for key, x in search.space.items()}
        plan = prepare(experiment_from(nested(values | corner), tmp_path / "run"))
        for key, value in corner.items():  # One without effect would have been reset.
            kept = space.defaults(plan)[key]
            assert (list(kept) if isinstance(kept, tuple) else kept) == value, key
