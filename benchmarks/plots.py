"""Draws learning curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from benchmarks.curves import curve


def draw(
    title: str, runs: Mapping[str, Sequence[Path]], curves: Sequence[tuple[str, str]], path: Path
) -> None:
    """Draws a panel for each metrics file and column, with a line for each run, by its label."""
    figure = Figure(figsize=(2 + 4 * len(curves), 3.5), layout="constrained")
    (panels,) = figure.subplots(1, len(curves), squeeze=False)
    for axes, (table, column) in zip(panels, curves, strict=True):
        for index, (label, directories) in enumerate(runs.items()):
            for directory in directories:
                points = curve(directory, table, column)
                (line,) = axes.plot(*points, color=f"C{index}", alpha=0.8, linewidth=1.2)
            line.set_label(label)
        axes.set(xlabel="steps (a line for each seed)", ylabel=column)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    panels[0].legend()
    figure.suptitle(title)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
