"""Finds a snapshot and reads what it says of itself, without TensorFlow."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

from covey.environments.spec_files import spec_from_json
from covey.errors import UsageError
from covey.runs.directory import RunDirectory
from covey.specs import TeamSpec

FORMAT_VERSION = 1
DESCRIPTION_NAME = "covey.json"

_FACTS: dict[str, Any] = {"steps": int, "environment": str | None, "env_args": dict, "groups": dict}


def locate(path: str | os.PathLike[str]) -> Path:
    """Returns the folder of the snapshot at `path`, or of the latest one of a run there."""
    run = RunDirectory(os.path.expanduser(path))
    for folder in (run.path, run.snapshot_path("latest")):
        if os.path.isfile(folder / DESCRIPTION_NAME):
            return folder
    if run.exists():
        raise UsageError(f"the run in {run.path} has no snapshot yet: it saves one on a timer.")
    reason = "is neither a run nor a snapshot" if os.path.exists(run.path) else "does not exist"
    raise UsageError(f"{run.path} {reason}.")


@dataclasses.dataclass(frozen=True)
class SnapshotDescription:
    """The contents of covey.json.

    Attributes:
        team: what the policy acts for.
        steps: how long it had been trained.
        environment: the name of what it was trained on, or None if that has none.
        env_args: that environment's arguments.
        groups: the groups that the user named.
    """

    team: TeamSpec
    steps: int
    environment: str | None
    env_args: dict[str, Any]
    groups: dict[str, list[str]]

    @classmethod
    def read(cls, folder: Path) -> "SnapshotDescription":
        path = folder / DESCRIPTION_NAME
        try:
            record = json.loads(path.read_bytes())
            if record["format_version"] <= FORMAT_VERSION:
                for name, kind in _FACTS.items():
                    if not isinstance(record[name], kind):
                        raise TypeError(f"{name} is {record[name]!r}")
                return cls(spec_from_json(record["team"]), **{x: record[x] for x in _FACTS})
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise UsageError(f"{path} is damaged: {type(error).__name__}: {error}") from error
        raise UsageError(f"{folder} was written by a newer Covey. Upgrade Covey to read it.")
