"""sweep.toml, in which a run keeps what its sweep asked of it. It holds no credential."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from covey.environments import credentials
from covey.errors import UsageError
from covey.experiments.experiment import INCIDENTAL_SETTINGS
from covey.runs import atomic, config_file
from covey.runs.migrations import configs
from covey.runs.migrations.sweeps import as_stored
from covey.runs.stored_values import canonical

NAME, LOG_NAME = "sweep.toml", "sweep.log"

_MAY_DIFFER = INCIDENTAL_SETTINGS | {"steps", "env_args"}
_UNSET = "its default"


def write(path: Path, values: Mapping[str, Any]) -> None:
    atomic.write_text(path, config_file.as_text(_hidden(values)))


def difference(path: Path, values: Mapping[str, Any]) -> tuple[str, str] | None:
    """Returns the first key in which `values` ask for another run than the file, and a clause."""
    before = _hidden(configs.migrated(config_file.read(path)))
    now = config_file.parse(config_file.as_text(_hidden(values)))
    for key, old, new in _differences(*map(config_file.flattened, (before, now))):
        texts = [*map(config_file.value_text, (old, new))]
        was, wanted = texts if texts[0] != texts[1] else map(repr, (old, new))
        return key, f"{key} = {was}, not {wanted}"
    return None


def require_room(directory: Path, *others: str) -> None:
    """Refuses a directory where a new run's sweep would write over, or into, somebody's file."""
    if (directory / NAME).is_file() and _is_own(directory / NAME):
        return
    if names := [x for x in (NAME, LOG_NAME, *others) if os.path.lexists(directory / x)]:
        raise UsageError(
            f"{directory} has {', '.join(names)}, which no sweep wrote, or which changed since. "
            "Move that away, or choose another --out."
        )


def _is_own(path: Path) -> bool:
    try:
        values = config_file.read(path)
    except UsageError:
        return False
    is_request = {"agent", "env"} <= {*values} and path.parent.name == f"seed-{values.get('seed')}"
    return is_request and path.read_bytes() == config_file.as_text(values).encode()


def _differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[tuple[Any, ...]]:
    for key in sorted({*before, *now} - _MAY_DIFFER):
        if before.get(key, _UNSET) != now.get(key, _UNSET):
            yield key, before.get(key, _UNSET), now.get(key, _UNSET)
    for key in sorted({*before["env_args"], *now["env_args"]}):
        old, new = (values["env_args"].get(key, _UNSET) for values in (before, now))
        if canonical(old) not in (canonical(new), canonical(as_stored(new))):
            yield f"env_args.{key}", old, new


def _hidden(values: Mapping[str, Any]) -> dict[str, Any]:
    return {**values, "env_args": credentials.hidden(values.get("env_args", {}))}
