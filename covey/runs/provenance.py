"""What a run really used, and how that changed. It only reads data, and imports no user code."""

import dataclasses
import json
import re
from collections.abc import Mapping
from typing import Any

import pydantic

from covey.environments import credentials
from covey.errors import UsageError
from covey.runs import config_file, stored_values
from covey.runs.directory import RunDirectory, fault_in
from covey.runs.migrations import configs, descriptions
from covey.runs.source_digests import digest
from covey.settings import AUTO

PLAYER = "player of "  # Before a frozen group's name, it makes a role.
OPPONENT = "opponent "  # Likewise before the label of one that evaluations play.
CODE_SETTINGS = ("agent", "env", "network_factory", "cell_function", "callback")  # Other roles.


@dataclasses.dataclass(frozen=True)
class Code:
    """An environment, an agent, a factory or a player.

    Attributes:
        name: its name or import path, or for one that has none, such as a lambda, a description.
        digest: equal for like code wherever it lies. None for Covey's own and its libraries', and
            where the run did not record one.
        files: the digest of each of its files, which can be checked without importing it.
    """

    name: str
    digest: str | None = None
    files: dict[str, str] = dataclasses.field(default_factory=dict, compare=False)


@dataclasses.dataclass(frozen=True)
class Change:
    """What one resume changed.

    Attributes:
        steps: where the run stood. Evaluations up to here were made before the change.
        task: whether the environment, its code, its arguments or a frozen player changed.
        what: a phrase for each difference, such as "n_step: 3 to 5".
    """

    steps: int
    task: bool
    what: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Provenance:
    """A run as it last trained.

    Attributes:
        task_name: what the user calls its task, if anything. So too `method_name`.
        code: by role: "env", "agent", "network_factory", "cell_function", "mixer", "callback",
            "player of GROUP" or "opponent LABEL". A group's own learner's begin with "GROUP.".
        changes: oldest first.
        config: the values of its config file, without credentials. An edit counts once it has run.
        automatic: the settings among them that Covey chose.
        draws: whether its environment is likely to give pictures, if the run recorded that.
    """

    task_name: str | None
    method_name: str | None
    code: dict[str, Code]
    changes: list[Change]
    config: dict[str, Any]
    automatic: tuple[str, ...]
    draws: bool | None = None

    @property
    def task_began(self) -> int:
        """The step at which the task last changed, or 0."""
        return max((change.steps for change in self.changes if change.task), default=0)


class _Record(pydantic.BaseModel):
    code: dict[str, Code] = {}
    changes: list[Change] = []
    automatic: tuple[str, ...] = ()
    draws: bool | None = None


def read(run: RunDirectory) -> Provenance:
    """Raises `UsageError` if the run's files are damaged."""
    description = run.description()
    record = _record(run, description)
    if (config := recorded_config(run, description)) is None:
        config = _older_config(run, description)
    task, method = (config.get(key, AUTO) for key in ("task_name", "method_name"))
    names = {key: config[key] for key in CODE_SETTINGS if config.get(key)}
    names |= {PLAYER + group: name for group, name in config.get("frozen", {}).items()}
    return Provenance(
        task_name=None if task == AUTO else task,
        method_name=None if method == AUTO else method,
        code={role: Code(str(name)) for role, name in names.items()} | record.code,
        changes=record.changes,
        config=configs.completed(config),
        automatic=record.automatic,
        draws=record.draws,
    )


def recorded_config(run: RunDirectory, description: Mapping[str, Any]) -> dict[str, Any] | None:
    """Returns run.json's copy of the config file, if it has one."""
    if "config" not in description:
        return None
    config = stored_values.decoded(description["config"])
    if not all(isinstance(config.get(key), dict) for key in config_file.TABLES):
        raise UsageError(f"the run.json of {run.path} is damaged: its config lacks a table.")
    return dict(config)


def sealed(description: Mapping[str, Any]) -> dict[str, Any]:
    """Adds a checksum, so that damage is never taken for a change of task."""
    text = json.dumps([description.get(key) for key in ("config", "code", "changes")])
    # Paths may be replaced by hand, after a move.
    return {**description, "checksum": digest(re.sub(r'(?<=")/[^"]*', "", text))}


def require_intact(run: RunDirectory) -> None:
    """Raises `UsageError` unless run.json can be trusted to go on from."""
    description = run.description()
    if missing := {"agent", "python_only", "team"} - description.keys():
        raise UsageError(f"the run.json of {run.path} is damaged: it has no {min(missing)!r}.")
    is_sealed = "config" in description or not description.get("untyped")
    if is_sealed and (description.get("untyped") or sealed(description) != description):
        raise UsageError(
            f"the run.json of {run.path} is damaged: its checksum does not fit. Restore it from a "
            "copy, or give the run's weights to a new one with --init-from."
        )
    _record(run, description)


def _record(run: RunDirectory, description: Mapping[str, Any]) -> _Record:
    try:
        return _Record.model_validate(description)
    except pydantic.ValidationError as error:
        raise UsageError(f"the run.json of {run.path} is damaged: {fault_in(error)}.") from error


def _older_config(run: RunDirectory, description: dict[str, Any]) -> dict[str, Any]:
    """Its file may have been edited since it trained, which shows only for the task."""
    config = config_file.read(run.config_path)
    if not all(isinstance(config.get(key, {}), dict) for key in config_file.TABLES):
        raise UsageError(f"{run.config_path} is damaged.")
    config = descriptions.config(config, description)
    if description.get("untyped"):
        unnamed = stored_values.unnamed()
        config["env"] = description["environment"] or unnamed
        config["env_args"] = stored_values.decoded(description["env_args"])
        config["frozen"] = {k: x or unnamed for k, x in description.get("frozen", {}).items()}
    return config | {"env_args": credentials.hidden(config.get("env_args", {}))}
