"""What a run really used, and how that changed. It only reads data, and imports no user code."""

import dataclasses
from typing import Any

import pydantic

from covey.environments import credentials
from covey.errors import UsageError
from covey.runs import config_file
from covey.runs.directory import RunDirectory
from covey.settings import AUTO

PLAYER = "player of "  # Before a frozen group's name, it makes a role.


@dataclasses.dataclass(frozen=True)
class Code:
    """An environment, an agent, a factory or a player.

    Attributes:
        name: its name or import path, or for one that has none, such as a lambda, a description.
        digest: equal for like code wherever it lies. None for Covey's own and its libraries', and
            where the run did not record one.
        source: a digest of its files alone, which can be checked without importing them.
    """

    name: str
    digest: str | None = None
    source: str | None = None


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
        code: by role: "env", "agent", "network_factory", "player of GROUP".
        changes: oldest first.
        config: the values of its config file, without credentials. An edit counts once it has run.
        automatic: the settings among them that Covey chose.
    """

    task_name: str | None
    method_name: str | None
    code: dict[str, Code]
    changes: list[Change]
    config: dict[str, Any]
    automatic: tuple[str, ...]

    @property
    def task_began(self) -> int:
        """The step at which the task last changed, or 0."""
        return max((change.steps for change in self.changes if change.task), default=0)


class _Record(pydantic.BaseModel):
    code: dict[str, Code] = {}
    changes: list[Change] = []
    automatic: tuple[str, ...] = ()


def read(run: RunDirectory) -> Provenance:
    """Raises `UsageError` if the run's files are damaged."""
    description = run.description()
    try:
        record = _Record.model_validate(description)
    except pydantic.ValidationError as error:
        raise UsageError(f"the run.json of {run.path} is damaged.") from error
    config = config_file.read(run.config_path)
    config["env_args"] = credentials.hidden(config.get("env_args", {}))
    task, method = (config.get(key, AUTO) for key in ("task_name", "method_name"))
    names = {key: config[key] for key in ("agent", "env", "network_factory") if key in config}
    names |= {PLAYER + group: name for group, name in config.get("frozen", {}).items()}
    return Provenance(
        task_name=None if task == AUTO else task,
        method_name=None if method == AUTO else method,
        code={role: Code(name) for role, name in names.items()} | record.code,
        changes=record.changes,
        config=config,
        automatic=record.automatic,
    )
