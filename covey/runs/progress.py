"""What a checkpoint holds besides arrays."""

from pathlib import Path
from typing import Any

import pydantic

from covey.errors import UsageError
from covey.runs.csv_files import Sheet
from covey.runs.csv_table import Extent, rows_within

TABLES = "trainer", "executors", "evaluation", "evaluation_episodes"


class Evaluation(pydantic.BaseModel):
    steps: int
    score: float
    means: dict[str, float]


class MetricSizes(pydantic.BaseModel):
    """How far each of `TABLES` had grown, and the bytes of each file of events."""

    tables: dict[str, Extent] = {}
    events: dict[str, int] = {}

    def sheets(self, folder: Path, seconds: float) -> dict[str, Sheet]:
        """Returns the tables as they were then, or raises `UsageError` if one is damaged."""
        return {
            name: rows_within(folder / f"{name}.csv", self.tables.get(name, Extent()), seconds)
            for name in TABLES
        }


class Unlogged(pydantic.BaseModel):
    """Weighted sums by measure for the executors' next row, since these steps and seconds."""

    steps: int
    seconds: float
    totals: dict[str, float] = {}
    weights: dict[str, float] = {}


class Tally(pydantic.BaseModel):
    """A run's counters and scores.

    Attributes:
        seconds: the time spent running, over all resumes.
        task_changes: how often a resume has changed the task. The scores are of the last one.
        best_group_returns: each group's highest return in any evaluation.
        executor_states: what each executor last reported of itself, by its index.
    """

    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0
    task_changes: int = 0
    latest: Evaluation | None = None
    best: Evaluation | None = None
    best_group_returns: dict[str, float] = {}
    executor_states: dict[str, dict[str, float]] = {}
    metric_sizes: MetricSizes = MetricSizes()
    unlogged: Unlogged | None = None

    @classmethod
    def read(cls, progress: dict[str, Any], folder: Path) -> "Tally":
        """Takes the progress of a checkpoint in `folder`."""
        try:
            return cls.model_validate(progress)
        except pydantic.ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise UsageError(f"the checkpoint is damaged: {folder} has a wrong {field}.") from error
