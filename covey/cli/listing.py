"""`covey list`."""

import argparse
import shutil
import textwrap
import typing
from collections.abc import Mapping
from typing import Any

import tomlkit
from pydantic.fields import FieldInfo

from covey.agents import registry
from covey.environments.adapters import libraries
from covey.environments.registry import TASKS
from covey.experiments.experiment import RunSettings
from covey.settings import AUTO, fields_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("agent", nargs="?", metavar="AGENT", help="show this agent's settings")


def show(options: argparse.Namespace) -> None:
    """List the agents and tasks, or one agent's settings."""
    if options.agent is None:
        _print_table("Agents", {name: x.summary for name, x in registry.AGENTS.items()})
        _print_table("Presets", {name: f"is {x}" for name, x in registry.PRESETS.items()})
        _print_table("Tasks", {name: task.summary for name, task in TASKS.items()})
        _print_table("Other environments", libraries.EXAMPLES)
        print("`covey list AGENT` shows an agent's settings.")
        return
    classes = {options.agent: registry.config_type(options.agent), "any run": RunSettings}
    for owner, cls in classes.items():
        fields, types = fields_of(cls), typing.get_type_hints(cls)
        rows = {f"{name} = {_default(x)}": _help(x, types[name]) for name, x in fields.items()}
        _print_table(f"Settings of {owner}", rows)
    print("Change one with --set KEY=VALUE, or in a --config file.")


def _default(field: FieldInfo) -> str:
    value = field.get_default(call_default_factory=True)
    if value is None:
        return AUTO
    if isinstance(value, str) and value:
        return value
    return "{}" if value == {} else tomlkit.item(value).as_string()


def _help(field: FieldInfo, annotation: Any) -> str:
    choices = _choices(annotation)
    return (field.description or "") + (f" ({', '.join(choices)})" if choices else "")


def _choices(annotation: Any) -> list[str]:
    parts = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return [*map(str, parts)]
    return [choice for part in parts for choice in _choices(part)]


def _print_table(title: str, rows: Mapping[str, str]) -> None:
    from tabulate import tabulate  # Other commands need not wait for it.

    room = max(shutil.get_terminal_size((120, 24)).columns - max(map(len, rows)) - 4, 30)
    table = tabulate(
        rows.items(), tablefmt="plain", maxcolwidths=[None, room], disable_numparse=True
    )
    print(f"{title}:\n{textwrap.indent(table, '  ')}\n")
