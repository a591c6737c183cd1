"""Launching from Python."""

import os
import re
from pathlib import Path

import pytest

from covey.runs import config_file
from tests.launchers.machines import needs
from tests.second_user import NOBODY

SCRIPT = Path(__file__).with_name("script.py")
full = pytest.mark.full


@pytest.mark.parametrize(
    "launches",
    [
        pytest.param("local_mt", marks=needs("launchpad")),
        pytest.param("launchpad launchpad local_mp", marks=[full, needs("launchpad")]),
        pytest.param("ray ray", marks=[full, needs("ray")]),
        pytest.param("launchpad ray", marks=[full, needs("launchpad"), needs("ray")]),
    ],
)
def test_one_script_launches_several_in_turn(machine, run, launches):
    command = machine.start(SCRIPT, run.folder, *launches.split())
    assert command.wait(500) == 0, command.stdout + command.stderr
    totals = [200 * turn for turn in range(1, len(launches.split()) + 1)]
    assert [*map(int, re.findall(r"steps: (\d+)", command.stdout))] == totals
    assert run.saved_rows() == totals[-1] and run.metrics("trainer")
    assert config_file.read(run.directory / "config.toml")["env"] == f"{SCRIPT}:make_probe"
    assert (run.folder / "added node").exists() == ("local_m" in launches)
    assert command.stderr == ""
    machine.assert_no_process_is_left()


@full
@needs("launchpad")
@pytest.mark.parametrize("launch_type", ["local_mt", "local_mp"])
def test_a_plain_program_stops_when_a_node_raises(machine, run, launch_type):
    run.order("raise executor 0")
    command = machine.start(SCRIPT, run.folder, launch_type)
    command.wait_for(lambda: run.traces("executor"))
    assert command.wait(30) == 1
    assert "NodeError: executor 0 failed:" in command.stderr
    assert "ZeroDivisionError: the probe was told to raise" in command.stderr
    machine.assert_no_process_is_left()


@full
@needs("launchpad")
@pytest.mark.parametrize("launch_type", ["local_mt", "local_mp"])
def test_a_plain_program_is_private_and_saves_on_ctrl_c(machine, run, launch_type):
    run.order("slow")
    command = machine.start(SCRIPT, run.folder, launch_type)
    command.wait_for(lambda: run.traces("executor"))
    assert machine.open_to(os.getuid()) and not machine.open_to(NOBODY)
    command.press_ctrl_c()
    assert command.wait(30) != 0
    assert 0 < run.saved_steps() == run.saved_rows() < 200
    machine.assert_no_process_is_left()
