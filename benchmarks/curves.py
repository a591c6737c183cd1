"""Reads a column of a run's metrics, also while the run goes on."""

import csv
from pathlib import Path


def curve(
    run: Path, table: str = "evaluation", column: str = "mean_return"
) -> tuple[list[float], list[float]]:
    """Returns the steps and the values of the rows that have one."""
    path = run / "metrics" / f"{table}.csv"
    whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
    rows = [row for row in csv.DictReader(whole_lines) if row.get(column)]
    return [float(row["steps"]) for row in rows], [float(row[column]) for row in rows]
