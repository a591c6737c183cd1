"""The named columns of older replays. A checkpoint may keep such segments beside newer ones."""

import re
from collections.abc import Mapping

import numpy as np

from covey.runs.array_files import Arrays
from covey.types import ENTROPY

_FIELDS = {
    "behaviour_log_probability": "log_prob",
    "unsquashed_action": "unsquashed_action",
    "behaviour_mean": "mean",
}
_OLD = re.compile(rf"extras/({'|'.join(_FIELDS)})/(\w+)")


def migrated_rows(columns: Arrays) -> Arrays:
    """Returns the `[rows, ...]` arrays that formats 1 and 2 stored, as today's rows hold them."""
    rows = {
        _OLD.sub(lambda old: f"extras/behaviour/{old[2]}/{_FIELDS[old[1]]}", name): values
        for name, values in columns.items()
    }
    for name in columns:
        if (old := _OLD.fullmatch(name)) and old[1] == "behaviour_mean":
            # ReF-ER kept the density of tanh(u), and not that of u.
            u = columns[f"extras/unsquashed_action/{old[2]}"].astype(np.float64)
            log_slope = 2 * (np.log(2) - u - np.logaddexp(0, -2 * u)).sum(axis=-1)
            key = f"extras/behaviour/{old[2]}/log_prob"
            rows[key] = (rows[key] + log_slope).astype(np.float32)
    return rows


def completed_rows(columns: Arrays, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
    """Adds what a table with these `shapes` has gained since the `[rows, ...]` arrays were stored.

    Formats 1 and 2 did not keep the entropy of a transition's later steps, and so it counts as 0.
    """
    rows, gained = len(columns["valid"]), f"extras/{ENTROPY}/"
    zeros = {k: np.zeros((rows, *x), "f4") for k, x in shapes.items() if k.startswith(gained)}
    return {**zeros, **columns}
