"""`covey train` and `covey resume`."""

import argparse
import os
import shlex
from typing import TYPE_CHECKING, Any

from covey import launchers
from covey.agents.registry import AGENTS
from covey.cli.values import add_environment_arguments, parse_pairs, whole_number
from covey.environments.registry import normalised
from covey.errors import UsageError, unknown_name
from covey.executors.episodes import COST, named
from covey.launchers import requirements
from covey.launchers.experiment import Budget, Experiment
from covey.launchers.experiment_files import experiment_from, load_experiment, require_well_formed
from covey.runs import config_file
from covey.settings import fields_of

if TYPE_CHECKING:
    from covey.launchers.trainer_node import Result

_USUAL_EXECUTORS = 2


def add_train_arguments(parser: argparse.ArgumentParser) -> None:
    agents = ", ".join(AGENTS)
    parser.add_argument("agent", nargs="?", metavar="AGENT", help=f"{agents}, or file.py:NAME")
    add_environment_arguments(parser)
    for name, field in fields_of(Budget).items():
        help_text = f"{field.description} (default: {field.default})"
        parser.add_argument(f"--{name}", type=whole_number, metavar="N", help=help_text)
    parser.add_argument(
        "--out", metavar="DIR", help="the run's directory (default: a new one in runs/)"
    )
    parser.add_argument("--config", metavar="FILE.toml", help="settings, which flags override")
    _add_shared_arguments(parser)


def add_resume_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", help="the run's directory")
    parser.add_argument("--steps", type=whole_number, metavar="N", help="the new total")
    _add_shared_arguments(parser)


def train(options: argparse.Namespace) -> None:
    """Train an agent on an environment."""
    _check_launcher(options)
    values = config_file.read(options.config) if options.config else {}
    require_well_formed(values)
    if options.agent in AGENTS and values.get("agent", options.agent) != options.agent:
        raise UsageError(
            f"{options.config} holds the settings of {values['agent']}, not {options.agent}. "
            "Leave AGENT out, or change `agent` in the file."
        )
    if options.env and normalised(values.get("env", options.env)) != normalised(options.env):
        values.pop("env_args", None)  # They belong to the file's environment.
    arguments = values.get("env_args", {}) | parse_pairs("--env-arg", options.env_arg)
    values |= {"env_args": arguments} | _changes(options, "agent", "env", *fields_of(Budget))
    directory = None if options.out is None else os.path.expanduser(options.out)
    _launch(experiment_from(values, directory), options)


def resume(options: argparse.Namespace) -> None:
    """Go on with a run from its last checkpoint."""
    _check_launcher(options)
    _launch(load_experiment(options.directory, **_changes(options, "steps")), options)


def _add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting from `covey list AGENT`; may be repeated",
    )
    parser.add_argument(
        "--launcher",
        default="local",
        metavar="NAME",
        help="local runs in one process (the default), launchpad and ray in several",
    )
    parser.add_argument(
        "--executors",
        type=whole_number,
        metavar="N",
        help=f"processes that collect, under launchpad or ray (default: {_USUAL_EXECUTORS})",
    )
    parser.add_argument(
        "--address",
        metavar="HOST:PORT",
        help="a Ray cluster to join, or auto. It opens replay, which has no authentication, to "
        "the network (default: a private Ray on this machine)",
    )


def _changes(options: argparse.Namespace, *flags: str) -> dict[str, Any]:
    changes = {key.replace("-", "_"): x for key, x in parse_pairs("--set", options.set).items()}
    given = {flag: getattr(options, flag) for flag in flags}
    return changes | {flag: value for flag, value in given.items() if value is not None}


def _check_launcher(options: argparse.Namespace) -> None:
    if options.launcher not in launchers.LAUNCHERS:
        raise unknown_name("launcher", options.launcher, launchers.LAUNCHERS)
    if options.address is not None and options.launcher != "ray":
        raise UsageError("--address names a Ray cluster, and needs --launcher ray.")
    if options.executors is not None:
        requirements.require_executors(options.executors)
    if options.launcher == "local" and options.executors not in (None, 1):
        raise UsageError(
            "the local launcher has one executor. Add --launcher ray or --launcher launchpad."
        )
    if options.launcher == "launchpad":
        requirements.require_launchpad(options.typed)
    if options.launcher == "ray":
        requirements.require_ray()


def _launch(experiment: Experiment, options: argparse.Namespace) -> None:
    executors = options.executors or _USUAL_EXECUTORS
    if options.launcher == "launchpad":
        _print_result(launchers.launchpad.run(experiment, executors))
    elif options.launcher == "ray":
        _print_result(launchers.ray.run(experiment, executors, options.address))
    else:
        _print_result(launchers.local.run(experiment))


def _print_result(result: "Result") -> None:
    assert result.latest and result.best
    means, best = result.latest.means, result.best
    print(f"Trained for {result.steps:,} steps and {result.updates:,} updates.")
    if not result.updates:
        print("That was too few steps for an update. Raise --steps, or lower min_replay_size.")
    print(
        f"Mean return {means['mean_return']:.4g} over {means['episodes']:.0f} episodes. "
        f"The best was {best.means['mean_return']:.4g}, at {best.steps:,} steps."
    )
    if costs := named(means, COST):
        print("Cost per episode:", ", ".join(f"{name} {x:.4g}" for name, x in costs.items()) + ".")
    print(f"Next:\n  covey evaluate {shlex.quote(str(result.directory))}")
