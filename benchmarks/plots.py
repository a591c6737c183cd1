"""Draws learning curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

Curves = Mapping[
    str, tuple[Sequence[float], Sequence[float]]
]  # Steps and values, by "file/column".


def draw(title: str, runs: Mapping[str, Sequence[Curves]], path: Path) -> None:
    """Draws a panel for each curve, with a line for each run, in the colour of its label."""
    names = [*next(iter(runs.values()))[0]]
    figure = Figure(figsize=(2 + 4 * len(names), 3.5), layout="constrained")
    (panels,) = figure.subplots(1, len(names), squeeze=False)
    for axes, name in zip(panels, names, strict=True):
        for index, (label, seeds) in enumerate(runs.items()):
            for curves in seeds:
                (line,) = axes.plot(*curves[name], color=f"C{index}", alpha=0.8, linewidth=1.2)
            line.set_label(label)
        axes.set(xlabel="steps (a line for each seed)", ylabel=name.partition("/")[2])
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    panels[0].legend()
    figure.suptitle(title)
    figure.savefig(path, dpi=100)
