"""`covey tune`."""

import argparse
from typing import Any

from covey.cli import launching
from covey.cli.values import (
    PLAYER_HELP,
    add_environment_arguments,
    add_learners,
    add_pairs,
    parse_learners,
    parse_pairs,
    parse_settings,
    parse_values,
    setting_key,
    whole_number,
)
from covey.experiments.experiment import Budget
from covey.experiments.files import with_changes
from covey.runs import config_file
from covey.settings import fields_of
from covey.tuning import space
from covey.tuning.request import Effort, Request

_COUNTS = "trials", "finalists", "seeds"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "agent", nargs="?", metavar="AGENT|FILE.toml", help="or the search, which flags override"
    )
    add_environment_arguments(parser)
    steps = f"of each run (default: {Budget().steps})"
    parser.add_argument("--steps", type=whole_number, metavar="N", help=steps)
    for name in _COUNTS:
        field = fields_of(Effort)[name]
        help_text = f"{field.description} (default: {field.default})"
        parser.add_argument(f"--{name}", type=whole_number, metavar="N", help=help_text)
    seed = "the trials'; reruns take the next ones (default: 1000)"
    parser.add_argument("--seed", type=whole_number, metavar="N", help=seed)
    add_pairs(
        parser, "--space", "KEY=LOW..HIGH|A,B", "search these settings, and not the agent's own"
    )
    switch: dict[str, Any] = {"default": None, "action": "store_true"}
    parser.add_argument("--extend", **switch, help=fields_of(Effort)["extend"].description)
    switch = {"default": None, "action": "store_false", "dest": "prune"}
    parser.add_argument("--no-prune", **switch, help="let every trial run to its end")
    add_pairs(parser, "--set", "KEY=VALUE", "a setting that all runs have")
    add_pairs(parser, "--freeze", "GROUP=PLAYER", f"leave a group untrained, to {PLAYER_HELP}")
    add_learners(parser)
    parser.add_argument("--out", metavar="DIR", help="(default: runs/FILE, or runs/tune)")
    launching.add_arguments(parser)


def tune(options: argparse.Namespace) -> None:
    """Search an agent's settings, and test the best on fresh seeds."""
    launching.check(options)
    file = options.agent if (options.agent or "").lower().endswith(".toml") else None
    names = "env", "env_python", "steps", "seed", "out", *fields_of(Effort)
    given = {name: getattr(options, name) for name in (*names, *["agent"] * (not file))}
    flags = parse_settings(options.set) | parse_learners(options.learner)
    flags |= {name: value for name, value in given.items() if value is not None}
    tables = {
        "env_args": parse_pairs("--env-arg", options.env_arg),
        "frozen": parse_pairs("--freeze", options.freeze, str),
    }
    searched = {setting_key(k): x for k, x in parse_pairs("--space", options.space, _read).items()}
    with config_file.naming_lines(file, {*flags, *searched, *tables["env_args"]}):
        values = with_changes(config_file.read(file) if file else {}, flags, tables, file)
        if isinstance(values.setdefault("space", {}), dict):
            values["space"] |= searched
        out = launching.taken_out(values, file or "tune")
        request = Request.of(values, out)
        from covey.tuning import tuning  # It imports TensorFlow and Optuna.

        search = tuning.planned(request)
    tuning.tune(search, request, lambda *counts: launching.launcher(options, *counts))


def _read(text: str) -> Any:
    return text if space.is_range(text) else parse_values(text, "--space")
