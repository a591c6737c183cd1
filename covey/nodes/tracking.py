"""Keeps a run's tracker going for as long as the trainer's node."""

import contextlib
from collections.abc import Iterator

from covey.experiments.plan import Plan
from covey.runs.directory import RunDirectory
from covey.runs.trackers import process
from covey.runs.trackers.base import Outcome

_SHARE_AFTER_SIGNAL = 0.25  # Of `stop_seconds`, within which the whole run has to stop.


@contextlib.contextmanager
def tracking(plan: Plan, run: RunDirectory, seconds: float) -> Iterator[None]:
    """The run has finished if the block ends. `seconds` is its wall time before the block."""
    settings = plan.settings
    if settings.tracker == process.NONE:
        yield
        return
    tracker = process.TrackerProcess(run, settings.tracker, seconds)
    outcome: Outcome = "failed"
    try:
        yield
        outcome = "finished"
    except KeyboardInterrupt:
        outcome = "interrupted"
        raise
    finally:
        share = 1 if outcome == "finished" else _SHARE_AFTER_SIGNAL
        tracker.close(outcome, share * settings.stop_seconds)
