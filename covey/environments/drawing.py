"""Pictures of the built-in tasks, as uint8 `[height, width, 3]`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tree
from PIL import Image, ImageDraw

from covey.specs import TeamSpec
from covey.types import ByGroup

SIDE = 480
GREY, DARK = "#b8b8b8", "#303030"
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
_FINENESS = 2  # Drawn larger and then shrunk, for smooth edges.
_MOST_ROWS, _MOST_CELLS = 16, 24


class Disc(NamedTuple):
    """`centre` is x + iy. With a `core`, the middle has that colour."""

    centre: complex
    radius: float
    colour: str
    core: str | None = None


class Line(NamedTuple):
    """The ends are x + iy, and `width` is in the same units."""

    start: complex
    end: complex
    width: float
    colour: str


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def discs(shown: Sequence[Disc | Line], extent: float) -> np.ndarray:
    """Draws the square from -`extent` to `extent`, with later discs and lines on top."""
    side = SIDE * _FINENESS
    image, scale = Image.new("RGB", (side, side), "white"), side / (2 * extent)
    pen = ImageDraw.Draw(image)

    def pixel(point: complex) -> tuple[float, float]:
        return scale * (point.real + extent), scale * (extent - point.imag)

    for shape in shown:
        if isinstance(shape, Line):
            ends = [pixel(shape.start), pixel(shape.end)]
            pen.line(ends, shape.colour, round(scale * shape.width))
            continue
        centre = pixel(shape.centre)
        pen.circle(centre, scale * shape.radius, shape.colour, outline="white", width=_FINENESS)
        if shape.core:
            pen.circle(centre, scale * shape.radius / 2, shape.core, "white", _FINENESS)
    return np.asarray(image.reduce(_FINENESS))


def grid(cells: np.ndarray, shown: Sequence[Disc]) -> np.ndarray:
    """Draws `[row, column]` names of colours, and discs whose centres are column + i · row."""
    size = SIDE * _FINENESS // max(cells.shape)
    image = Image.new("RGB", (size * cells.shape[1], size * cells.shape[0]))
    pen = ImageDraw.Draw(image)
    for (row, column), fill in np.ndenumerate(cells):
        pen.rectangle([size * x for x in (column, row, column + 1, row + 1)], str(fill))
    for disc in shown:
        centre = size * (disc.centre.real + 0.5), size * (disc.centre.imag + 0.5)
        pen.circle(centre, size * disc.radius, disc.colour, "white", _FINENESS)
    return np.asarray(image.reduce(_FINENESS))


def table(
    spec: TeamSpec, observation: ByGroup, action: ByGroup | None, reward: ByGroup | None
) -> np.ndarray:
    """Shows the first copy of `[batch, agent, ...]` arrays: what each agent did, got and sees."""
    seats = [(name, i, x) for name, g in spec.groups.items() for i, x in enumerate(g.agents)]
    line, seats = 24, seats[:_MOST_ROWS]
    image = Image.new("RGB", (SIDE + 160, line * (len(seats) + 2)), "white")
    pen = ImageDraw.Draw(image)
    for x, heading in ((100, "last action"), (250, "reward"), (310, "observation")):
        pen.text((x, 8), heading, DARK)
    for row, (name, column, agent) in enumerate(seats, start=1):
        top = 8 + line * row
        pen.text((8, top), agent, DARK)
        if action and reward:
            pen.text((100, top), " ".join(f"{x:.2g}" for x in action[name][0, column][:4]), DARK)
            pen.text((250, top), f"{reward[name][0, column]:.3g}", DARK)
        values = np.concatenate([x[0, column].ravel() for x in tree.flatten(observation[name])])
        for place, value in enumerate(np.clip(values[:_MOST_CELLS], -1, 1)):
            pale, left = round(255 * (1 - abs(value))), 310 + 13 * place
            fill = (pale, pale, 255) if value > 0 else (255, pale, pale)
            pen.rectangle((left, top, left + 13, top + 13), fill, GREY)
    return np.asarray(image)
