"""A learner for each side, in one run."""

import re
import shutil
import signal

import pytest

import covey
from covey.agents import iql, ppo
from covey.experiments.files import experiment_from
from covey.experiments.plan import prepare
from covey.runs import config_file
from covey.runs.checkpoints import CheckpointStore
from tests.cli.commands import call, metric_rows, refusal, saved_steps, started, wait_until
from tests.competition import games
from tests.competition.runs import DUEL, SMALL_PPO, arguments, flags, trained
from tests.launchers import machines
from tests.nodes.repeating import signalled, stored
from tests.second_host import two_hosts

pytestmark = pytest.mark.xdist_group("learners")
RED = "--learner=red=iql", *flags("red.", policy_layers=8, samples_per_insert=4, batch_size=16)


def assert_both_have_learned(run):
    scores = covey.evaluate(run, opponents=[games.rock], sample=False, episodes=2)
    assert scores["return_as"] == {"blue": 2, "red": 1}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return trained("ppo", DUEL, 4000, tmp_path_factory.mktemp("mixed") / "run", *RED, **SMALL_PPO)


def test_an_on_policy_and_an_off_policy_learner_each_train_at_their_own_pace(mixed):
    assert_both_have_learned(mixed)
    config, last = config_file.read(mixed / "config.toml"), metric_rows(mixed, "trainer")[-1]
    red = config["learners"]["red"]
    assert (red["agent"], red["policy_layers"], config["policy_layers"]) == ("iql", [8], [16])
    assert int(last["updates"]) == 4000 // (config["rollouts"] * config["rollout_length"])
    earned = (4000 - red["min_replay_size"]) * 4 / 16
    assert 0.85 * earned < float(last["red/updates"]) <= earned
    assert last["red/critic_loss/red"] and last["policy_loss_after/blue"]


def test_one_checkpoint_holds_both_and_a_resume_takes_each_ones_settings(mixed, tmp_path):
    run = shutil.copytree(mixed, tmp_path / "run")
    before = CheckpointStore(run / "checkpoints").latest().arrays
    status, _, err = call("resume", run, "--set=red.learning_rate=0.001")
    assert status == 0 and "red.learning_rate: 0.003 to 0.001" in err
    after = CheckpointStore(run / "checkpoints").latest().arrays
    assert {k: x.tolist() for k, x in after.items()} == {k: x.tolist() for k, x in before.items()}
    assert "cannot go on with others" in refusal("resume", run, "--set=learners={}")


def test_its_policies_start_another_run(mixed, tmp_path):
    status, _, err = call(
        *arguments("ppo", DUEL, 4, tmp_path, *RED, f"--init-from={mixed}", **SMALL_PPO)
    )
    assert status == 0 and err.count("loaded the policy of") == 2
    assert_both_have_learned(tmp_path)


def test_where_every_group_has_a_learner_one_of_them_is_the_agent(tmp_path):
    learners = {"red": iql.Builder(), "blue": ppo.Builder(ppo.Config(clip_range=0.1))}
    agent = ppo.Builder(ppo.Config(policy_epochs=3))
    plan = prepare(
        covey.Experiment(
            agent=agent, learners=learners, environment_factory=DUEL, directory=tmp_path
        )
    )
    config = plan.experiment.agent.config
    assert ([*plan.experiment.learners], config.clip_range, config.policy_epochs) == (
        ["red"],
        0.1,
        3,
    )


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (["--learner=rde=iql"], "'rde'.*'red'"),
        (["--learner=red=iqll"], "learner of red.*iql"),
        (["--learner=red=refer"], "learner of red.*discrete actions"),
        (["--learner=red=iql", "--set=red.clip_range=0.1"], "iql has no setting 'clip_range'"),
        (["--learner=red=iql", "--set=red.num_copies=2"], "of the whole run"),
        (["--set=red.discount=0.5"], "--learner red=AGENT"),
        (["--set=env_args.size=2"], r"belongs under \[env_args\]"),
        (["--learner=red=iql", "--freeze=red=random"], "frozen, and has a learner"),
        (["--learner=red=iql", "--learner=blue=sac"], "AGENT has none"),
        (["--learner=red=trpo", "--set=red.rollouts=7"], "update together"),
    ],
)
def test_bad_input_names_its_cause(given, cause, tmp_path):
    assert re.search(cause, refusal("train", "ppo", f"--env={DUEL}", *given, f"--out={tmp_path}"))


@pytest.mark.full
@pytest.mark.trains_long
@pytest.mark.parametrize(("blue", "red"), [("iql", "maddpg"), ("ppo", "trpo"), ("sac", "mappo")])
def test_any_two_kinds_of_learner_mix(blue, red, tmp_path):
    assert_both_have_learned(trained(blue, DUEL, 6000, tmp_path, f"--learner=red={red}"))


@pytest.mark.full
def test_it_goes_on_after_a_kill(tmp_path):
    command = arguments("ppo", DUEL, 20_000, tmp_path, *RED, checkpoint_seconds=0.2, **SMALL_PPO)
    with started(*command) as process:
        wait_until(lambda: saved_steps(tmp_path) > 1000, process)
        process.send_signal(signal.SIGKILL)
    assert saved_steps(tmp_path) < 20_000 and call(*command, "--resume").status == 0
    assert_both_have_learned(tmp_path)
    assert float(metric_rows(tmp_path, "trainer")[-1]["red/updates"]) > 0.9 * 20_000 * 4 / 16


@pytest.mark.full
def test_a_repeatable_run_is_the_same_across_a_stop(tmp_path):
    whole = trained("ppo", DUEL, 2000, tmp_path / "whole", *RED, repeatable=True, **SMALL_PPO)
    with signalled(75):
        covey.launchers.local.run(
            experiment_from(config_file.read(whole / "config.toml"), tmp_path / "cut")
        )
    assert call("resume", tmp_path / "cut").status == 0
    assert stored(tmp_path / "cut") == stored(whole)


@pytest.mark.full
@pytest.mark.trains_long
@pytest.mark.parametrize("launcher", [machines.LAUNCHPAD, machines.RAY])
def test_they_learn_with_executors_in_other_processes(launcher, tmp_path):
    command = arguments(
        "ppo", DUEL, 6000, tmp_path / "run", *RED, f"--launcher={launcher}", **SMALL_PPO
    )
    with two_hosts() as hosts, machines.on(hosts) as (machine, _):
        process = machine.start("-m", "covey", *command, PYTHONPATH=str(machines.ROOT))
        assert process.wait(500) == 0, process.stderr
    assert_both_have_learned(tmp_path / "run")
