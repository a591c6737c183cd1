"""Draws a tournament's cross-play table."""

import io
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from covey.reports import fonts
from covey.reports.figure import NO_FORMULAS

_MOST_WITH_NUMBERS = 24


def heat_map(result: Mapping[str, Any]) -> bytes:
    """Takes what `tournament` returns, and gives a PNG."""
    rivals, names = result["rivals"], [*map(fonts.legible, result["players"])]
    measure = "score" if rivals else "return"
    values = np.array([[x[measure] if x else np.nan for x in row] for row in result["table"]])
    style: dict[Any, Any] = NO_FORMULAS | fonts.style_for(names)
    with matplotlib.rc_context(style):
        side = 2.5 + 0.07 * max(map(len, names)) + 0.45 * min(len(names), _MOST_WITH_NUMBERS)
        figure = Figure(figsize=(side + 1, side), layout="constrained")
        axes = figure.subplots()
        colours: dict[str, Any] = {"cmap": "RdBu", "vmin": 0, "vmax": 1} if rivals else {}
        image = axes.imshow(values, **colours)
        figure.colorbar(
            image, shrink=0.7, label=f"the row's {measure}" if rivals else "mean return"
        )
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
        axes.set_xlabel("opponent" if rivals else "partner")
        for (row, column), value in np.ndenumerate(values):
            if np.isfinite(value) and len(names) <= _MOST_WITH_NUMBERS:
                dark = np.mean(image.cmap(image.norm(value))[:3]) < 0.5
                text = f"{value:.2f}" if rivals else f"{value:.3g}"
                axes.text(
                    column, row, text, ha="center", va="center", size=8, c="w" if dark else "k"
                )
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=130)
    return png.getvalue()
