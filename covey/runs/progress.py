"""What a checkpoint holds besides arrays."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic

from covey.errors import UsageError
from covey.runs import stored_values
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


class Averages(pydantic.BaseModel):
    """Weighted sums by measure."""

    totals: dict[str, float] = {}
    weights: dict[str, float] = {}

    def add(self, values: Mapping[str, float], weight: float) -> None:
        for name, value in values.items():
            self.totals[name] = self.totals.get(name, 0.0) + weight * value
            self.weights[name] = self.weights.get(name, 0.0) + weight

    def means(self) -> dict[str, float]:
        return {name: self.totals[name] / n for name, n in self.weights.items() if n}


class Unlogged(Averages):
    """Those for the executors' next row, since these steps and seconds."""

    steps: int
    seconds: float


class Stage(pydantic.BaseModel):
    """From `steps` on, the run trains with these encoded arguments in place of its own."""

    steps: int
    env_args: dict[str, Any]


class Stop(pydantic.BaseModel):
    """Why a run ends early.

    Attributes:
        reason: for the user.
        cause: the settings or the callback's code that decided it.
        budget: the run's steps, if it was the callback.
    """

    reason: str
    cause: str
    budget: int | None = None


class SteeringState(pydantic.BaseModel):
    """What a run's callback and its rules for stopping go by, and have decided.

    Attributes:
        new_bests: for each evaluation that was ranked by `best_by`, its score if it was the best.
        stages: the callback's changes of arguments, oldest first.
        has_started: whether the callback has been told of the start.
        evaluation_is_untold: whether it has yet to be told of the latest evaluation.
        training: the measures of the episodes that it will then see.
        memory: its own state, encoded.
    """

    stop: Stop | None = None
    best_by: str | None = None
    new_bests: list[float | None] = []
    stages: list[Stage] = []
    has_started: bool = False
    evaluation_is_untold: bool = False
    training: Averages = Averages()
    memory: dict[str, Any] = {}

    def env_args(self, stage: int | None = None) -> dict[str, Any]:
        """Returns the changed arguments after so many changes, or after all."""
        stages = self.stages[:stage]
        return stored_values.decoded(stages[-1].env_args) if stages else {}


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
    steering: SteeringState = SteeringState()

    @classmethod
    def read(cls, progress: dict[str, Any], folder: Path) -> "Tally":
        """Takes the progress of a checkpoint in `folder`."""
        try:
            return cls.model_validate(progress)
        except pydantic.ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise UsageError(f"the checkpoint is damaged: {folder} has a wrong {field}.") from error
