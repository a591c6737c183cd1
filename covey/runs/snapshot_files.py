"""Finds a snapshot and reads what it says of itself, without TensorFlow."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import pydantic

from covey.environments import credentials
from covey.environments.spec_files import spec_from_json
from covey.errors import UsageError
from covey.runs import atomic, checksums, stored_values
from covey.runs.directory import Facts, RunDirectory, fault_in
from covey.runs.migrations import FORMAT_VERSION, descriptions
from covey.runs.provenance import Code
from covey.specs import TeamSpec

DESCRIPTION_NAME = "covey.json"

FROZEN_FOLDER = "frozen"  # Holds a copy of each snapshot that played a frozen group.

Files = dict[str, bytes]  # By their paths inside a folder.

_LARGEST_CARRIED_BYTES = 2**30
_CODE = pydantic.TypeAdapter(dict[str, Code])


def locate(path: str | os.PathLike[str]) -> Path:
    """Returns the folder of the snapshot at `path`, or of the latest one of a run there."""
    run = RunDirectory(os.path.expanduser(path))
    for folder in (*atomic.places_of(run.path), *atomic.places_of(run.snapshot_path("latest"))):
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
        env_python: its own Python, or "".
        older_reading: whether its run read it in the older way that `Reading` describes.
        groups: the groups that the user named.
        frozen: who played each of the other groups, or None for a player that has no name.
        sides: the agents of each side, if its run had opponents.
        sample: whether its run scored it by sampling.
        code: what the run used, by role.
        implied: the "groups" and "env_args" among the above that keep an older Covey's reading.
        untyped: whether the arguments were stored without their types.
        checksums: of the SavedModel's files, by their paths, as far as they are known.
    """

    team: TeamSpec
    steps: int
    environment: str | None
    env_args: dict[str, Any]
    env_python: str
    older_reading: bool
    groups: dict[str, list[str]]
    frozen: dict[str, str | None]
    sides: dict[str, tuple[str, ...]]
    sample: bool
    code: dict[str, Code]
    implied: dict[str, dict[str, Any]]
    untyped: bool
    checksums: dict[str, int]

    @classmethod
    def read(cls, folder: Path) -> "SnapshotDescription":
        path = folder / DESCRIPTION_NAME
        try:
            record = json.loads(path.read_bytes())
            if record["format_version"] <= FORMAT_VERSION:
                Facts.model_validate(record)
                record = descriptions.snapshot(record)
                return cls(
                    team=spec_from_json(record["team"]),
                    steps=record["steps"],
                    environment=record["environment"],
                    env_args={**stored_values.decoded(record["env_args"])},
                    env_python=record.get("env_python", ""),
                    older_reading=descriptions.has_older_reading(record),
                    groups=record["groups"],
                    frozen=record.get("frozen", {}),
                    sides={k: tuple(x) for k, x in record.get("sides", {}).items()},
                    sample=record.get("sample", False),
                    code=_CODE.validate_python(record.get("code", {})),
                    implied=record.get("implied", {}),
                    untyped=record.get("untyped", False),
                    checksums=dict(record.get("checksums", {})),
                )
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise UsageError(f"{path} is damaged: {fault_in(error)}.") from error
        raise UsageError(f"{folder} was written by a newer Covey. Upgrade Covey to read it.")


def model_checksums(folder: Path) -> dict[str, int]:
    return {str(path.relative_to(folder)): checksums.of_file(path) for path in _model_files(folder)}


def require_whole(folder: Path, description: SnapshotDescription) -> None:
    """A flipped bit in a SavedModel's graph may load, and give other actions."""
    found = model_checksums(folder)
    for name, checksum in description.checksums.items():
        if found.get(name) != checksum:
            problem = "does not match its checksum" if name in found else "is missing"
            raise UsageError(f"the snapshot {folder} is damaged: {name} {problem}.")


def run_around(folder: Path) -> Path | None:
    """Returns the run that holds a snapshot, unless that has been copied out of it."""
    folder = folder.resolve()
    run = RunDirectory(folder.parent.parent)
    return run.path if run.snapshot_path(folder.name) == folder else None


def frozen_player(folder: Path, description: SnapshotDescription, group: str) -> str | Path:
    """Returns who played a frozen group: the snapshot's own copy, or else a name."""
    if (copy := folder / FROZEN_FOLDER / group).is_dir():
        return copy
    if (name := description.frozen[group]) is None:
        raise UsageError(
            f"group {group!r} was played by a function that has no name. "
            f"Give it a player, as in --player {group}=random."
        )
    return name


def read_files(path: str | os.PathLike[str]) -> Files:
    """Returns a snapshot without its opponents. A live run may replace it meanwhile."""
    try:
        return _read_files(locate(path))
    except FileNotFoundError:
        return _read_files(locate(path))


def _read_files(folder: Path) -> Files:
    while True:
        before = folder.stat().st_ino
        parts = [folder / DESCRIPTION_NAME, *_model_files(folder)]
        if sum(part.stat().st_size for part in parts) > _LARGEST_CARRIED_BYTES:
            raise UsageError(f"{folder} is larger than the 1 GiB that a player may have.")
        files = {str(part.relative_to(folder)): part.read_bytes() for part in parts}
        if folder.stat().st_ino == before:
            return files | {DESCRIPTION_NAME: _without_credentials(files[DESCRIPTION_NAME])}


def write_files(folder: Path, files: Files) -> None:
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents)


def _model_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.pb"), *folder.glob("variables/*")])


def _without_credentials(description: bytes) -> bytes:
    """An older Covey wrote them there."""
    record = json.loads(description)
    if (shown := credentials.hidden(record["env_args"])) is record["env_args"]:
        return description
    return json.dumps(record | {"env_args": shown}, indent=1).encode()
