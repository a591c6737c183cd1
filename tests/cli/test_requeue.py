"""`covey train --resume`, which a scheduler may run any number of times."""

import shlex
import shutil

import pytest

from tests.cli.commands import call, files_in, refusal, saved_steps

IDLE = "--set=min_replay_size=5000", "--set=show_progress=false", "--set=evaluation_episodes=2"
# `memory_size` has no effect, and so is not stored as it was given.
COMMAND = "train", "ddpg", "--env=spread", "--steps=400", "--set=memory_size=7", *IDLE, "--resume"
GIVEN = "--set=n_step=2", "--set=batch_size=8"

pytestmark = pytest.mark.xdist_group("requeue")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    run = tmp_path_factory.mktemp("requeue") / "run"
    return run, call(*COMMAND, *GIVEN, "--out", run)


@pytest.fixture
def run(first, tmp_path):
    return shutil.copytree(first[0], tmp_path / "run")


def test_it_starts_a_run_repeats_its_result_and_takes_a_longer_budget(first, run):
    metrics, again = files_in(run / "metrics"), call(*COMMAND, *GIVEN, "--out", run)
    assert first[1].status == again.status == 0 and files_in(run / "metrics") == metrics
    assert again.out.splitlines()[:-1] == first[1].out.splitlines()[:-1]
    assert call(*COMMAND, *GIVEN, "--out", run, "--steps=600", "--set=threads=2").status == 0
    assert saved_steps(run) == 600


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ([*GIVEN, "--seed=1"], "seed: 0 to 1"),
        ([*GIVEN, "--env-arg=max_cycles=9"], "env_args.max_cycles: none to 9"),
        ([*GIVEN, "--init-from=elsewhere"], "init_from: none to "),
        (GIVEN[1:], "n_step: 2 to 3"),
        (GIVEN[:1], "batch_size: 8 to auto"),
    ],
)
def test_another_run_is_refused_and_left_alone(run, flags, named):
    before = files_in(run)
    status, _, err = call(*COMMAND, *flags, "--out", run)
    assert status == 2 and f"holds another run than this command describes: {named}" in err
    assert files_in(run) == before


def test_it_needs_a_directory_and_takes_no_other_programs(tmp_path):
    assert "--resume needs --out" in refusal(*COMMAND)
    (tmp_path / "config.toml").write_text("mine")
    assert "is not a Covey run" in refusal(*COMMAND, "--out", tmp_path)


def test_the_suggested_commands_work_for_a_name_that_starts_with_a_dash(run, monkeypatch):
    monkeypatch.chdir(run.rename(run.with_name("-odd")).parent)
    resume = refusal(*COMMAND[:-1], "--out=-odd").split("`")[1]
    evaluate = call(*shlex.split(resume)[1:]).out.splitlines()[-1]
    watch = call("report", "./-odd").out.splitlines()[-1]
    for command in (evaluate, watch):
        assert call(*shlex.split(command)[1:], "--episodes=1").status == 0
