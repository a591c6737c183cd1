"""Reads a column of a run's metrics, also while the run goes on."""

from pathlib import Path

from covey.runs.directory import RunDirectory


def curve(
    run: Path, table: str = "evaluation", column: str = "mean_return"
) -> tuple[list[float], list[float]]:
    """Returns the steps and the values of the rows that have one."""
    rows = [row for row in RunDirectory(run).metric_rows(table) if column in row]
    return [row["steps"] for row in rows], [row[column] for row in rows]
