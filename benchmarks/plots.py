"""Draws learning curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.curves import curve


def draw(
    title: str, runs: Mapping[str, Sequence[Path]], table: str, column: str, path: Path
) -> None:
    """Draws a line for each run, from a column of one of its metrics files, coloured by label."""
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    for index, (label, directories) in enumerate(runs.items()):
        for directory in directories:
            points = curve(directory, table, column)
            (line,) = axes.plot(*points, color=f"C{index}", alpha=0.8, linewidth=1.2)
        line.set_label(label)
    axes.set(title=title, xlabel="steps (a line for each seed)", ylabel=column)
    axes.grid(alpha=0.3)
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
