"""A run's own config.toml, which may since have been edited, cut short or damaged."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from covey.errors import UsageError
from covey.runs import config_file, provenance
from covey.runs.directory import RunDirectory
from covey.runs.migrations import configs, descriptions
from covey.settings import AUTO

Values = dict[str, Any]

_LAST_TABLES = ("frozen", "init_from")  # Nothing after them shows that they are whole.
_REPLAY_SIZES = ("replay_size", "label_replay_size")


class Stored(NamedTuple):
    """`repair` says what had to be taken from run.json, if anything, and `lost` names it."""

    values: Values
    repair: str | None = None
    lost: Collection[str] = ()


def run_of(path: str | os.PathLike[str]) -> RunDirectory | None:
    """Returns the run whose config.toml this is."""
    file = Path(os.path.realpath(os.path.expanduser(path)))
    run = RunDirectory(file.parent)
    return run if run.config_path == file and run.exists() else None


def read(run: RunDirectory, keep_every_setting: bool = True) -> Stored:
    """Returns its values as today's, or raises `UsageError`. It changes no file.

    Args:
        run: where it is.
        keep_every_setting: whether a line that was deleted from a whole file is put back.
    """
    stored = _read(run, keep_every_setting)
    return stored._replace(values=configs.completed(stored.values))


def _read(run: RunDirectory, keep_every_setting: bool) -> Stored:
    description = run.description()
    if (recorded := provenance.recorded_config(run, description)) is None:
        values = config_file.read(run.config_path)
        _require_whole(run, values, description)
        return Stored(descriptions.config(values, description))
    path = run.config_path
    if not os.path.lexists(path):
        return Stored(recorded, f"{path} is missing. Its settings were taken from run.json.")
    try:
        text, whole = config_file.text_of(path), config_file.as_text(recorded)
        if whole.startswith(text.rstrip()) and text.strip() != whole.strip():
            return Stored(recorded, f"{path} was cut short. Its settings were taken from run.json.")
        values = config_file.read(path)
        _require_tables(run, values)
        # Every file that Covey writes has this table, and only names in quotes after its heading.
        if (cut := "frozen" not in values) and not text.endswith("\n"):
            raise UsageError(f"{path} seems cut short, in its last line.")
    except UsageError as error:
        remedy = "Mend it, or delete it: run.json has the settings that the run last used."
        raise UsageError(f"{str(error).rstrip('.')}. {remedy}") from error
    if not (cut or keep_every_setting):
        return Stored(values)
    restored, lost = _completed(configs.migrated(values), configs.migrated(recorded), cut)
    listed = ", ".join(lost[:5]) + ", and more" * (len(lost) > 5)
    repair = f"{path} lacks {listed}. That was taken from run.json." if lost else None
    return Stored(restored, repair, lost)


def require_settings(run: RunDirectory, values: Values, needed: Collection[str]) -> None:
    """Refuses to let one of the `needed` settings fall to its default, or replay shrink."""
    description = run.description()
    recorded = provenance.recorded_config(run, description)
    missing = sorted(descriptions.SETTINGS_OF_VERSION_1 & {*needed} - values.keys())
    if missing and recorded is None:
        raise UsageError(
            f"{run.config_path} is damaged: it has no {missing[0]}. Put the line back, or pass "
            f"--set {missing[0]}=VALUE."
        )
    for name in {*needed} & values.keys() & {*_REPLAY_SIZES}:
        least = (recorded or {}).get(name, description.get("replay_rows", 0))
        if isinstance(least, int) and least and _is_below(values[name], least):
            raise UsageError(
                f"{run.config_path} has {name} = {values[name]}, and the run's replay holds up to "
                f"{least:,} rows. Mend the file, or pass --set {name}=N to drop the oldest rows."
            )


def _completed(values: Values, recorded: Values, cut: bool) -> tuple[Values, list[str]]:
    """Adds what the file lacks, and returns the names of that. A logger may be dropped."""
    completed, lost = dict(values), []
    for key, value in recorded.items():
        if key not in values and key != "logger_factory":
            completed[key] = value
            lost += [key] * (value != {})
        elif (cut or key in _LAST_TABLES) and all(
            isinstance(x, dict) for x in (value, values.get(key))
        ):
            completed[key] = value | values[key]
            lost += [f"{key}.{name}" for name in value if name not in values[key]]
    return completed, lost


def _require_whole(run: RunDirectory, values: Values, description: Mapping[str, Any]) -> None:
    """For a run that has no second copy. Its file has [groups] after all the numbers."""
    _require_tables(run, values)
    players = {group for group, name in description.get("frozen", {}).items() if name}
    missing = ["[groups]"] * ("groups" not in values)
    missing += [f"frozen.{group}" for group in sorted(players - values.get("frozen", {}).keys())]
    if description.get("initialised") and not run.checkpoints_path.exists():
        missing += ["init_from"] * (not values.get("init_from"))
    if missing:
        raise UsageError(
            f"{run.config_path} seems cut short: it has no {missing[0]}. Restore it from a copy, "
            "or write the rest again, with the tables [env_args], [groups] and [frozen] at its end."
        )


def _require_tables(run: RunDirectory, values: Values) -> None:
    for key in (*config_file.TABLES, config_file.LEARNERS):
        if not isinstance(values.get(key, {}), Mapping):
            raise UsageError(f"{run.config_path} is damaged: {key} should be a table.")


def _is_below(size: Any, least: int) -> bool:
    try:
        return size == AUTO or float(size) < least
    except (TypeError, ValueError):
        return False  # The setting's own check has more to say.
