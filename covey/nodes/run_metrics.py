"""A run's counters and scores, and the rows of metrics that come from them."""

import numbers
import time
from collections.abc import Callable, Mapping
from typing import Any

from covey.executors.episodes import RETURN, Episodes, means
from covey.experiments.ranking import Means
from covey.replay.reports import Report
from covey.runs.metrics import Metrics
from covey.runs.progress import Evaluation, Tally, Unlogged
from covey.runs.user_loggers import UserLoggers


class RunMetrics:
    """Keeps a tally up to date, and writes the metrics."""

    def __init__(self, tally: Tally, metrics: Metrics, loggers: UserLoggers) -> None:
        self.tally = tally
        self._metrics, self._loggers = metrics, loggers
        self._clock_start = time.monotonic() - tally.seconds
        tally.unlogged = tally.unlogged or Unlogged(steps=tally.steps, seconds=tally.seconds)

    @property
    def unlogged(self) -> Unlogged:
        assert self.tally.unlogged
        return self.tally.unlogged

    def add_collection(self, report: Report, updates: int) -> None:
        """Takes an executor's report, when the trainer has made `updates`."""
        episodes = report["means"].pop("episodes")
        self.tally.steps += report["steps"]
        self.tally.episodes += episodes
        self.tally.executor_states[str(report["index"])] = report["state"]
        self.average(report["means"], weight=episodes)
        lag = {"weights_lag": updates - report["policy_version"]}
        self.average(lag | report["state"], weight=report["steps"])
        if "waiting_seconds" in report:
            self.average({"executors_waiting": 1.0}, weight=report["waiting_seconds"])
            self.average({"executors_waiting": 0.0}, weight=report["busy_seconds"])

    def average(self, values: Mapping[str, float], weight: float) -> None:
        """Adds to the weighted means in the executors' next row."""
        self.unlogged.add(values, weight)

    def log_executors(self) -> None:
        """Writes a row about the steps since the last one, if there are any."""
        tally, since, seconds = self.tally, self.unlogged, self._seconds()
        if tally.steps == since.steps:
            return
        common = {"steps": tally.steps, "seconds": seconds}
        rate = (tally.steps - since.steps) / max(seconds - since.seconds, 1e-3)
        collected = {"episodes": tally.episodes, "steps_per_second": rate, **since.means()}
        changed = tally.steering.env_args().items()
        stage = {f"env_args/{k}": float(x) for k, x in changed if isinstance(x, numbers.Real)}
        self._write("executors", common | collected | stage)
        tally.unlogged = Unlogged(steps=tally.steps, seconds=seconds)

    def log_trainer(self, updates: int, metrics: Mapping[str, float]) -> None:
        """Writes a row about the updates since the last one, even if no step was made meanwhile."""
        if metrics:
            counters = {"steps": self.tally.steps, "seconds": self._seconds(), "updates": updates}
            self._write("trainer", {**counters, **metrics})

    def add_evaluation(
        self,
        steps: int,
        episodes: Episodes,
        rank: Callable[[Means], tuple[float, ...]],
        beats: Callable[[Means, Means], bool],
    ) -> bool:
        """Records the evaluation of the weights from `steps`. Returns whether it is the best."""
        tally, summary = self.tally, means(episodes)
        tally.latest = Evaluation(steps=steps, score=rank(summary)[0], means=summary)
        improved = tally.best is None or beats(summary, tally.best.means)
        if improved:
            tally.best = tally.latest
        for name in (measure for measure in summary if measure.startswith(RETURN)):
            best = max(summary[name], tally.best_group_returns.get(name, summary[name]))
            tally.best_group_returns[name] = best
        bests = {f"best_{name}": value for name, value in tally.best_group_returns.items()}
        self._write("evaluation", {"steps": steps, "seconds": self._seconds()} | summary | bests)
        for index, values in enumerate(zip(*episodes.values(), strict=True)):
            row = {"steps": steps, "episode": index, **dict(zip(episodes, values, strict=True))}
            self._metrics.write("evaluation_episodes", row, tensorboard=False)
        return improved

    def progress(self) -> dict[str, Any]:
        """Returns the tally for a checkpoint."""
        self.tally.seconds = self._seconds()
        self.tally.metric_sizes = self._metrics.sizes()
        return self.tally.model_dump()

    def close(self) -> None:
        self._loggers.close()

    def _write(self, label: str, row: Mapping[str, float]) -> None:
        self._metrics.write(label, row)
        self._loggers.write(label, row)

    def _seconds(self) -> float:
        return round(time.monotonic() - self._clock_start, 3)
