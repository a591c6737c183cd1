"""Between an `Experiment` and the plain values of config files and flags."""

import json
import os
from collections.abc import Mapping
from typing import Any

import tree

from covey import import_paths
from covey.agents import registry
from covey.environments.registry import EnvironmentSource, normalised
from covey.errors import UsageError, about, unknown_name
from covey.evaluation.players import load_player, stored_name
from covey.launchers.experiment import Budget, Experiment, RunSettings
from covey.runs import config_file
from covey.runs.directory import RunDirectory
from covey.runs.snapshot_files import locate
from covey.settings import as_values, build, fields_of

Names = dict[str, str | None]

_FACTORIES = ("network_factory", "logger_factory")
_NAMES = ("agent", "env", *_FACTORIES)
_TABLES = ("env_args", "groups", "frozen")
_FROZEN = "player of "  # Marks a frozen group among the `Names`.


def experiment_from(
    values: Mapping[str, Any], directory: str | os.PathLike[str] | None, resume: bool = False
) -> Experiment:
    """Builds an experiment. All that can be checked without TensorFlow is checked first."""
    budget, run_settings, config = settings_from(values)
    if directory is not None and not resume:
        RunDirectory(directory).require_new()
    source = source_from(values)
    if not resume:  # By then the run has what it needs of them.
        require_players_and_origins(values)
    factories = {key: _function(key, values[key]) for key in _FACTORIES if key in values}
    builder = registry.builder_type(values["agent"])
    return Experiment(
        agent=builder(config, network_factory=factories.get("network_factory")),
        environment_factory=source.factory,
        env_args=source.arguments,
        groups=source.groups,
        frozen=values.get("frozen", {}),
        init_from=values.get("init_from"),
        logger_factory=factories.get("logger_factory"),
        steps=budget.steps,
        seed=budget.seed,
        directory=directory,
        settings=run_settings,
        resume=resume,
    )


def setting_names(agent: str) -> list[str]:
    """Returns every key that a config file of this agent may hold."""
    classes: list[type[Any]] = [Budget, RunSettings, registry.config_type(agent)]
    return [*_NAMES, *_TABLES, "init_from", *(x for cls in classes for x in fields_of(cls))]


def settings_from(values: Mapping[str, Any]) -> tuple[Budget, RunSettings, Any]:
    """Checks all the values, and returns those of the run and of its agent."""
    require_well_formed(values)
    for key, flag in (("agent", "AGENT"), ("env", "--env ENV")):
        if key not in values:
            raise UsageError(f"name the {key}: give {flag}, or set `{key}` in the config file.")
    with about("agent"):
        known = setting_names(values["agent"])
    for name in values:
        if name not in known:
            raise unknown_setting(name, values["agent"], known)

    def built(cls: type[Any]) -> Any:
        return build(cls, {name: value for name, value in values.items() if name in fields_of(cls)})

    return built(Budget), built(RunSettings), built(registry.config_type(values["agent"]))


def source_from(values: Mapping[str, Any]) -> EnvironmentSource:
    """Returns the environment, once a copy of it has been built."""
    source = EnvironmentSource(values["env"], values.get("env_args", {}), values.get("groups", {}))
    source.make(1, seed=0).close()
    return source


def require_players_and_origins(values: Mapping[str, Any]) -> None:
    for group, player in values.get("frozen", {}).items():
        with about(group):
            load_player(player)
    for origin in tree.flatten(values.get("init_from", ())):
        with about("init_from"):
            locate(origin)


def unknown_setting(name: str, agent: str, known: list[str]) -> UsageError:
    error = unknown_name("setting", name, known)
    if owners := [x for x in registry.AGENTS if name in fields_of(registry.config_type(x))]:
        error = UsageError(f"{agent} has no setting {name!r}. These have it: {', '.join(owners)}.")
    return error.about(name)


def _function(key: str, path: str) -> Any:
    with about(key):
        if not callable(function := import_paths.load(path)):
            raise UsageError(f"{key} = {path!r}: it is not a function")
    return function


def require_well_formed(values: Mapping[str, Any]) -> None:
    """Checks the types of the values that no settings class covers."""
    for key in _NAMES:
        if not isinstance(values.get(key, ""), str):
            raise UsageError(f"{key} = {values[key]!r}: it should be a name in quotes").about(key)
    for key in _TABLES:
        if not isinstance(values.get(key, {}), Mapping):
            message = f"{key} = {values[key]!r}: it should be a table, as in [{key}]"
            raise UsageError(message).about(key)
    for key in ("frozen", "init_from"):
        given = values.get(key, "")
        if not all(
            isinstance(x, str) for x in (given.values() if isinstance(given, Mapping) else [given])
        ):
            raise UsageError(f"{key} = {given!r}: it should hold names in quotes").about(key)


def load_experiment(directory: str | os.PathLike[str], **changes: Any) -> Experiment:
    """Returns the experiment that goes on with a stored run.

    Args:
        directory: the run.
        **changes: settings to replace, such as `steps`, the new total.
    """
    run = RunDirectory(directory)
    description = run.description()
    if missing := {"agent", "python_only", "team"} - description.keys():
        raise UsageError(f"the run.json of {run.path} is damaged: it has no {min(missing)!r}.")
    if unnamed := description["python_only"]:
        raise UsageError(
            f"{run.path} was built in Python with a {' and '.join(unnamed)} that cannot be "
            "imported by name. Run its script again, with Experiment(resume=True)."
        )
    run.require_free()
    return experiment_from(config_file.read(run.config_path) | changes, directory, resume=True)


def stored_names(experiment: Experiment) -> Names:
    """Returns the import path of each factory in use, or None for one that has none."""
    environment = normalised(experiment.environment_factory)
    plain = isinstance(environment, str) and _plain(experiment.env_args) is not None
    names = {
        "agent": registry.name_of(experiment.agent),
        "env": str(environment) if plain else None,
    }
    if experiment.agent.network_factory:
        names["network_factory"] = import_paths.path_of(experiment.agent.network_factory)
    if experiment.logger_factory:
        names["logger_factory"] = import_paths.path_of(experiment.logger_factory)
    return names | {_FROZEN + group: stored_name(x) for group, x in experiment.frozen.items()}


def config_values(experiment: Experiment, names: Names | None = None) -> dict[str, Any]:
    """Returns what `experiment_from` takes, without the factories that have no name.

    `names` are the `stored_names`, where another process has found them.
    """
    names, origins = names or stored_names(experiment), experiment.init_from
    return {
        **{key: name for key, name in names.items() if name and key in _NAMES},
        "steps": experiment.steps,
        "seed": experiment.seed,
        **as_values(experiment.settings),
        **as_values(experiment.agent.config),
        "env_args": _plain(experiment.env_args) or {},
        "groups": {name: [*map(str, ids)] for name, ids in experiment.groups.items()},
        "frozen": {x: names[_FROZEN + x] for x in experiment.frozen if names[_FROZEN + x]},
        **({"init_from": tree.map_structure(_absolute, origins)} if origins else {}),
    }


def origin(experiment: Experiment, names: Names | None = None) -> dict[str, Any]:
    """Returns what run.json and a snapshot say of where they come from."""
    names = names or stored_names(experiment)
    values = config_values(experiment, names)
    return {
        "agent": values.get("agent"),
        "environment": values.get("env"),
        "env_args": values["env_args"],
        "groups": values["groups"],
        "frozen": {group: names[_FROZEN + group] for group in experiment.frozen},
    }


def _absolute(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _plain(arguments: Mapping[str, Any]) -> dict[str, Any] | None:
    """Returns the arguments as a file can hold them, or None if it cannot."""
    try:
        return json.loads(json.dumps(dict(arguments), default=lambda array: array.tolist()))
    except (AttributeError, TypeError, ValueError):
        return None
