import re
import signal

import pytest

from covey import RunSettings
from covey.agents import registry
from covey.cli.main import _COMMANDS
from covey.cli.values import parse_setting
from covey.environments.adapters import libraries
from covey.environments.registry import TASKS
from covey.settings import build, fields_of
from tests.cli.commands import call, spawn, started

_RUN_AND_NAME_MODULES = """
import sys
from covey.cli.main import main
for command in sys.argv[1:]:
    try:
        main(command.split())
    except SystemExit:
        pass
print(*sys.modules)
"""


def test_help_lists_and_argument_errors_do_not_import_tensorflow():
    commands = [
        *(f"{command} --help" for command in ("", *_COMMANDS)),
        *(f"list {agent}" for agent in ("", *registry.AGENTS)),
        "train mad4pg --env sprad",
        "train mad4pg --env spread --set n_step=0",
        "resume missing",
        "evaluate missing",
        "export missing a.tflite",
        "tune mappo --env spread --space clip_range=3..1",
    ]
    status, out, err = spawn(*commands, program=("-c", _RUN_AND_NAME_MODULES))
    assert (status, err.count("\n")) == (0, 6), err
    modules = out.splitlines()[-1].split()
    assert "covey.cli.main" in modules and not {"tensorflow", "optuna"} & {*modules}


def test_the_help_fits_one_screen(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = call().out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert {*_COMMANDS} <= {line.split()[0] for line in lines if line}


def test_list_names_every_agent_and_task():
    names = re.findall(r"^  (\S+)", call("list").out, re.MULTILINE)
    assert names == [*registry.AGENTS, *registry.PRESETS, *TASKS, *libraries.EXAMPLES]


@pytest.mark.parametrize("agent", registry.AGENTS)
def test_the_defaults_that_list_shows_can_be_typed_back(agent):
    shown = dict(re.findall(r"^  (\w+) = (.+?)  ", call("list", agent).out, re.MULTILINE))
    for cls in (registry.config_type(agent), RunSettings):
        assert build(cls, {name: parse_setting(shown[name]) for name in fields_of(cls)}) == cls()
        assert all(field.description for field in fields_of(cls).values())


@pytest.mark.parametrize(("command", "buffering"), [("list", ""), ("list", "1"), ("train -h", "")])
def test_output_that_nobody_reads_ends_the_command_quietly(buffering, command, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", buffering)
    with started(*command.split()) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 128 + signal.SIGPIPE)
