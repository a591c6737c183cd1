"""The manifests of older checkpoints."""

from typing import Any

from covey.runs import checksums

_KEYS = {"number", "progress", "state", "replay"}
_PROGRESS_KEYS = {
    *("steps", "episodes", "seconds", "latest", "best"),
    *("best_group_returns", "executor_states", "metric_sizes"),
}


def migrated(record: dict[str, Any]) -> dict[str, Any]:
    """Returns a manifest in today's form.

    Version 1 has no checksum, so it is given one only if it agrees with itself. Otherwise this
    raises whatever reading it does.
    """
    if record.keys() != _KEYS:
        return record
    progress = record["progress"]
    if progress.keys() != _PROGRESS_KEYS:
        raise ValueError("a key of its progress is misspelt")
    sizes = dict(progress["metric_sizes"])
    tables = {}
    for name in [name for name in sizes if name.endswith(".csv")]:
        del sizes[name], sizes[f"{name}:columns"]
        tables[name.removesuffix(".csv")] = {"steps": sizes.pop(f"{name}:steps")}
    if not all(name.startswith("events.") for name in sizes):
        raise ValueError("a key of its metric_sizes is misspelt")
    if any(table["steps"] > progress["steps"] for table in tables.values()):
        raise ValueError("its metrics go past its steps")
    progress = progress | {"metric_sizes": {"tables": tables, "events": sizes}}
    return checksums.added_to(record | {"format_version": 1, "progress": progress})
