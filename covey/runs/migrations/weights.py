"""The named arrays of older checkpoints and snapshots."""

import math
import re

import numpy as np
import tree

from covey.runs.array_files import Arrays
from covey.specs import ArraySpec, TeamSpec

# The layer that reads an image's last convolution, in any network or optimiser.
_IMAGE_LAYER = re.compile(r"/policy/group_(\w+)/images/image_(\d+)/linear/w(#\d+)?$")


def migrated(arrays: Arrays, version: int, team: TeamSpec) -> Arrays:
    """Returns arrays that format `version` stored for `team`, as today's networks hold them."""
    if version > 1:
        return arrays
    return {name: _with_image_edges(name, values, team) for name, values in arrays.items()}


def _with_image_edges(name: str, values: np.ndarray, team: TeamSpec) -> np.ndarray:
    """Format 1 had no cells at an image's bottom and right. Zeros for them change no output."""
    if not (found := _IMAGE_LAYER.search(name)):
        return values
    before, after = _cells(tree.flatten(team.groups[found[1]].observation)[int(found[2])])
    features = values.shape[-1]
    added = [(0, new - old) for old, new in zip(before, after, strict=True)]
    grid = np.pad(values.reshape(*before, -1, features), [*added, (0, 0), (0, 0)])
    return grid.reshape(-1, features)


def _cells(image: ArraySpec) -> tuple[list[int], list[int]]:
    """Returns the height and width of the last convolution in format 1, and in format 2."""
    before = after = [n for axis, n in enumerate(image.shape) if axis != image.channel_axis]
    for _ in range(6):
        if (side := min(before)) < 5:
            break
        kernel, stride = (8, 4) if side > 36 else (4, 2) if side > 8 else (3, 1)
        before = [(n - kernel) // stride + 1 for n in before]
        after = [math.ceil((n - kernel) / stride) + 1 for n in after]
    return before, after
