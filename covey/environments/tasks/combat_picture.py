"""Draws one fight of `combat`."""

import itertools

import numpy as np

from covey.environments import drawing
from covey.environments.drawing import Disc, Line
from covey.environments.tasks.combat_scenarios import ARCHER, EXTENT, GUARD

_LOOKS = {ARCHER: (0.3, None), GUARD: (0.5, drawing.DARK)}  # A radius, and the core's colour.
_CLOSEST_VIEW = 9  # Most fights stay within it. The view widens for a unit that does not.
_CORNERS = [EXTENT * x for x in (1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j, 1 + 1j)]


def picture(
    position: np.ndarray, health: np.ndarray, kind: np.ndarray, target: np.ndarray, allies: int
) -> np.ndarray:
    """Returns uint8 `[height, width, 3]`, with the first `allies` units blue and the rest orange.

    Args:
        position: complex `[unit]`.
        health: `[unit]`, the share that is left.
        kind: int `[unit]`.
        target: int `[unit]`, the unit that each has just hit, or a negative number.
        allies: how many of the units are the learners.
    """
    border = [Line(*ends, 0.06, drawing.GREY) for ends in itertools.pairwise(_CORNERS)]
    dead, shots, bodies, bars = [], [], [], []
    for unit, at in enumerate(position.tolist()):
        colour = drawing.colour(int(unit >= allies))
        if target[unit] >= 0:
            # Each shot keeps to its own side, so that two who hit each other both show.
            end = complex(position[target[unit]])
            aside = 0.08j * np.exp(1j * np.angle(end - at))
            shots.append(Line(at + aside, end + aside, 0.07, colour))
        if not health[unit]:
            dead.append(Disc(at, 0.2, drawing.GREY))
            continue
        radius, core = _LOOKS[kind[unit]]
        bodies.append(Disc(at, radius, colour, core))
        start = at - 0.4 + 1j * (radius + 0.15)
        bars.append(Line(start, start + 0.8, 0.14, drawing.GREY))
        bars.append(Line(start, start + 0.8 * health[unit], 0.14, drawing.colour(2)))
    bodies.sort(key=lambda disc: -disc.radius)  # Units may overlap, and the small must show.
    extent = max(_CLOSEST_VIEW, float(np.abs([position.real, position.imag]).max()) + 1)
    return drawing.discs([*border, *dead, *shots, *bodies, *bars], extent)
