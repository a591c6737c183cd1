"""The settings' rules for ending a run short of its budget."""

from collections.abc import Callable, Sequence

from covey.experiments.experiment import RunSettings
from covey.experiments.ranking import Means, rank
from covey.runs.progress import Tally


def rules(settings: RunSettings) -> str:
    """Returns what is equal for settings that stop a run alike."""
    limits = settings.stop_at, settings.stop_patience, settings.stop_min_delta
    return repr((*limits, settings.best_by))


def reason(settings: RunSettings, score: Callable[[Means], float], tally: Tally) -> str | None:
    """Says why the run should end after its evaluations so far, if it should."""
    best_by = settings.best_by or "mean_return"
    sign, measure = (-1 if best_by.startswith("-") else 1), best_by.removeprefix("-")
    for evaluation in filter(None, (tally.latest, tally.best)):
        reached = rank(settings.best_by, score, evaluation.means)[0]
        if settings.stop_at != "never" and reached >= sign * settings.stop_at:
            return (
                f"{measure} was {sign * reached:.4g} at {evaluation.steps:,} steps, and stop_at is "
                f"{settings.stop_at:g}"
            )
    idle = _evaluations_without_gain(tally.steering.new_bests, settings.stop_min_delta)
    if 0 < settings.stop_patience <= idle:
        margin = f" by more than {settings.stop_min_delta:g}" * bool(settings.stop_min_delta)
        return (
            f"{measure} has not improved{margin} in {idle} evaluation{'s' * (idle > 1)}, and "
            f"stop_patience is {settings.stop_patience}"
        )
    return None


def _evaluations_without_gain(new_bests: Sequence[float | None], min_delta: float) -> int:
    """Small gains add up. Without a `min_delta`, a new best counts whatever has made it one."""
    mark, idle = None, 0
    for score in new_bests:
        if score is not None and (mark is None or not min_delta or score > mark + min_delta):
            mark, idle = score, 0
        else:
            idle += 1
    return idle
