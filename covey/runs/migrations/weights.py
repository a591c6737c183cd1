"""The named arrays of older checkpoints and snapshots."""

from covey.runs.array_files import Arrays
from covey.specs import TeamSpec


def migrated(arrays: Arrays, version: int, team: TeamSpec) -> Arrays:
    """Returns arrays that format `version` stored for `team`, as today's networks hold them."""
    return arrays
