"""The commands of docs/outside.md."""

import math
import re
import shlex

import pytest

import covey
from tests.cli.commands import CHECKOUT, call, metric_rows
from tests.environments.own_pythons import own_python

COMMANDS = re.findall(r"`covey (train .*?)` \|", (CHECKOUT / "docs/outside.md").read_text("utf-8"))


def test_the_table_has_at_least_25_environments():
    assert len({re.search(r"--env (\S+)", command)[1] for command in COMMANDS}) >= 25


@pytest.mark.full
@pytest.mark.trains_long
@pytest.mark.parametrize("command", COMMANDS, ids=lambda x: re.search(r"--env (\S+)", x)[1])
def test_it_trains_and_its_snapshot_plays(command, tmp_path, monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    for name in re.findall(r"\.venv-env-(\w+)", command):
        own_python(name)
    brief = "--steps=200", "--set=evaluation_episodes=1", "--set=final_episodes=1"
    status, _, err = call(*shlex.split(command), *brief, f"--out={tmp_path}")
    assert status == 0, err
    assert int(metric_rows(tmp_path, "trainer")[-1]["updates"]) > 0
    assert math.isfinite(covey.evaluate(tmp_path, episodes=1)["mean_return"])
