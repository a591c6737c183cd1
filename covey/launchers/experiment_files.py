"""Between an `Experiment` and the plain values of config files and flags."""

import json
import os
from collections.abc import Mapping
from typing import Any

from covey import import_paths
from covey.agents import registry
from covey.environments.registry import EnvironmentSource, normalised
from covey.errors import UsageError, unknown_name
from covey.launchers.experiment import Budget, Experiment, RunSettings
from covey.runs import config_file
from covey.runs.directory import RunDirectory
from covey.settings import as_values, build, fields_of

Names = dict[str, str | None]

_NAMES = ("agent", "env", "network_factory")
_TABLES = ("env_args", "groups")


def experiment_from(
    values: Mapping[str, Any], directory: str | os.PathLike[str] | None, resume: bool = False
) -> Experiment:
    """Builds an experiment. All that can be checked without TensorFlow is checked first."""
    require_well_formed(values)
    for key, flag in (("agent", "AGENT"), ("env", "--env ENV")):
        if key not in values:
            raise UsageError(f"name the {key}: give {flag}, or set `{key}` in the config file.")
    classes: list[type[Any]] = [Budget, RunSettings, registry.config_type(values["agent"])]
    known = [*_NAMES, *_TABLES, *(name for cls in classes for name in fields_of(cls))]
    for name in values:
        if name not in known:
            raise _unknown_setting(name, values["agent"], known)
    budget, run_settings, config = (
        build(cls, {name: value for name, value in values.items() if name in fields_of(cls)})
        for cls in classes
    )
    if directory is not None and not resume:
        RunDirectory(directory).require_new()
    source = EnvironmentSource(values["env"], values.get("env_args", {}), values.get("groups", {}))
    source.make(1, seed=0).close()
    factory = import_paths.load(values["network_factory"]) if "network_factory" in values else None
    if "network_factory" in values and not callable(factory):
        raise UsageError(f"network_factory = {values['network_factory']!r}: it is not a function")
    return Experiment(
        agent=registry.builder_type(values["agent"])(config, network_factory=factory),
        environment_factory=source.factory,
        env_args=source.arguments,
        groups=source.groups,
        steps=budget.steps,
        seed=budget.seed,
        directory=directory,
        settings=run_settings,
        resume=resume,
    )


def _unknown_setting(name: str, agent: str, known: list[str]) -> UsageError:
    if owners := [x for x in registry.AGENTS if name in fields_of(registry.config_type(x))]:
        return UsageError(f"{agent} has no setting {name!r}. These have it: {', '.join(owners)}.")
    return unknown_name("setting", name, known)


def require_well_formed(values: Mapping[str, Any]) -> None:
    """Checks the types of the values that no settings class covers."""
    for key in _NAMES:
        if not isinstance(values.get(key, ""), str):
            raise UsageError(f"{key} = {values[key]!r}: it should be a name in quotes")
    for key in _TABLES:
        if not isinstance(values.get(key, {}), Mapping):
            raise UsageError(f"{key} = {values[key]!r}: it should be a table, as in [{key}]")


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
    return names


def config_values(experiment: Experiment, names: Names | None = None) -> dict[str, Any]:
    """Returns what `experiment_from` takes, without the factories that have no name.

    `names` are the `stored_names`, where another process has found them.
    """
    return {
        **{key: name for key, name in (names or stored_names(experiment)).items() if name},
        "steps": experiment.steps,
        "seed": experiment.seed,
        **as_values(experiment.settings),
        **as_values(experiment.agent.config),
        "env_args": _plain(experiment.env_args) or {},
        "groups": {name: [*map(str, ids)] for name, ids in experiment.groups.items()},
    }


def origin(experiment: Experiment, names: Names | None = None) -> dict[str, Any]:
    """Returns what run.json and a snapshot say of where they come from."""
    values = config_values(experiment, names)
    return {
        "agent": values.get("agent"),
        "environment": values.get("env"),
        "env_args": values["env_args"],
        "groups": values["groups"],
    }


def _plain(arguments: Mapping[str, Any]) -> dict[str, Any] | None:
    """Returns the arguments as a file can hold them, or None if it cannot."""
    try:
        return json.loads(json.dumps(dict(arguments), default=lambda array: array.tolist()))
    except (AttributeError, TypeError, ValueError):
        return None
