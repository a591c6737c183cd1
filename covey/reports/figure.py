"""Draws a comparison: for each task, curves by steps and by time, and the scores."""

import textwrap
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from covey.reports import fonts
from covey.reports.comparison import AXES, Comparison, Task, episode_counts

NO_FORMULAS = {"text.parse_math": False, "text.usetex": False}  # A name may have dollar signs.

_WIDTH, _ROW_HEIGHT, _LINE_HEIGHT = 11.0, 3.1, 0.2  # In inches.
_LABEL_WIDTH = 28
_MARKERS = "osD^v<>PX*"

Looks = Mapping[str, dict[str, Any]]


def style(comparison: Comparison) -> dict[Any, Any]:
    names = comparison.measure, *comparison.methods, *(task.name for task in comparison.panels)
    return NO_FORMULAS | fonts.style_for(names)


def draw(comparison: Comparison) -> Figure:
    """Call it, and save the figure, with its `style` in force."""
    measure = fonts.legible(comparison.measure)
    looks: Looks = {
        method: {"color": matplotlib.color_sequences["tab10"][i % 10], "marker": _MARKERS[i // 10]}
        for i, method in enumerate(comparison.methods)
    }
    heights = [_height(task) for task in comparison.panels]
    labels = [*map(fonts.legible, looks)]
    columns = max(min(len(looks), 100 // (6 + max(map(len, labels)))), 1)
    legend_height = _LINE_HEIGHT * (1 + -(-len(looks) // columns))
    figure = Figure(figsize=(_WIDTH, sum(heights) + legend_height), layout="constrained")
    rows = figure.subplots(len(heights), 3, squeeze=False, height_ratios=heights)
    for task, (*curves, scores) in zip(comparison.panels, rows, strict=True):
        _draw_scores(scores, task, measure, looks)
        for axes, axis in zip(curves, AXES, strict=True):
            if task is comparison.overall:
                axes.set_axis_off()
            else:
                _draw_curves(axes, task, axis, looks)
        curves[0].set_ylabel(measure)
        curves[1].sharey(curves[0])
        titled = scores if task is comparison.overall else curves[0]
        title = textwrap.fill(fonts.legible(task.name), 70)
        titled.set_title(title, loc="left", fontweight="bold", fontsize=11)
    handles = [Line2D([], [], markersize=4, **look) for look in looks.values()]
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _height(task: Task) -> float:
    lines = sum(_wrapped(entry.method).count("\n") + 1.3 for entry in task.entries)
    return max(_ROW_HEIGHT, 1.2 + _LINE_HEIGHT * lines)


def _wrapped(method: str) -> str:
    return textwrap.fill(fonts.legible(method), _LABEL_WIDTH, max_lines=4)


def _draw_curves(axes: Axes, task: Task, axis: str, looks: Looks) -> None:
    for entry in task.entries:
        (at, (iqm, low, high), runs), look = entry.curves[axis], looks[entry.method]
        whole = max(int(np.sum(runs == len(entry.runs))), 1)
        axes.plot(at[:whole], iqm[:whole], markersize=4, markevery=[whole - 1], **look)
        axes.plot(at[whole - 1 :], iqm[whole - 1 :], color=look["color"], linestyle=":")
        axes.fill_between(at, low, high, color=look["color"], alpha=0.2, linewidth=0)
    # The band of two or three runs may be far wider than all that they scored.
    values = np.concatenate([run.values for entry in task.entries for run in entry.runs])
    if margin := np.ptp(values) / 4:
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, values.min() - margin), min(top, values.max() + margin))
    if axis == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if task.steps and axes.get_xlim()[1] > 1.1 * task.steps:
            axes.axvline(task.steps, color="grey", linewidth=0.8, linestyle="--")
    axes.set_xlabel("steps" if axis == "steps" else "wall time (seconds)")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axes.grid(alpha=0.3)


def _draw_scores(axes: Axes, task: Task, measure: str, looks: Looks) -> None:
    axes.use_sticky_edges = False
    for row, entry in enumerate(task.entries):
        (iqm, low, high), colour = entry.estimate, looks[entry.method]["color"]
        axes.barh(row, high - low, 0.5, left=low, color=colour, alpha=0.35)
        for marker, is_final in ((".", True), ("x", False)):
            scores = [x.value for x in entry.results if x.is_final == is_final]
            axes.plot(scores, np.full(len(scores), row), marker, color=colour, markersize=5)
        axes.plot(entry.best.iqm, row - 0.33, "v", color="black", fillstyle="none", markersize=5)
        axes.plot([iqm, iqm], [row - 0.25, row + 0.25], color="black")
    axes.set_yticks(range(len(task.entries)), [_wrapped(entry.method) for entry in task.entries])
    axes.set_ylim(len(task.entries) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    where = f" at {task.steps:,} steps" if task.steps else ""
    axes.set_xlabel("\n".join([measure + where, *_key(task)]), fontsize=9)
    axes.grid(alpha=0.3, axis="x")


def _key(task: Task) -> list[str]:
    """Explains the marks among the scores, with the number of episodes behind them."""
    results = [result for entry in task.entries for result in entry.results]
    lines = []
    if fresh := [result for result in results if result.is_final]:
        lines.append(f"• a run, over {episode_counts(fresh)} fresh episodes")
    if rough := [result for result in results if not result.is_final]:
        lines.append(f"× a run's evaluation, of {episode_counts(rough)} episodes")
    has_best = any(np.isfinite(entry.best.iqm) for entry in task.entries)
    return [*lines, "| IQM and 95% interval" + ("   ▽ best snapshots" if has_best else "")]
