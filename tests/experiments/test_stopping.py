import pytest

from covey.experiments import stopping
from covey.experiments.experiment import RunSettings
from covey.runs.progress import Evaluation, SteeringState, Tally


def reason(means=None, new_bests=(), **settings):
    latest = means and Evaluation(steps=1500, score=0, means=means)
    tally = Tally(latest=latest, best=latest, steering=SteeringState(new_bests=new_bests))
    return stopping.reason(RunSettings(**settings), lambda x: x["mean_return"], tally)


@pytest.mark.parametrize(
    ("best_by", "stop_at", "said"),
    [
        (None, "never", None),
        (None, -6, None),
        (None, -7, "mean_return was -7 at 1,500 steps, and stop_at is -7"),
        ("info/won", 0.9, None),
        ("info/won", 0.5, "info/won was 0.75 at 1,500 steps, and stop_at is 0.5"),
        ("-info/won", 0.5, None),
        ("-info/won", 0.9, "info/won was 0.75 at 1,500 steps, and stop_at is 0.9"),
    ],
)
def test_the_target_is_of_the_measure_that_picks_the_best(best_by, stop_at, said):
    assert reason({"mean_return": -7, "info/won": 0.75}, best_by=best_by, stop_at=stop_at) == said


@pytest.mark.parametrize(
    ("new_bests", "min_delta", "stops"),
    [
        ([1, None], 0, False),
        ([1, None, None], 0, True),
        ([1, None, 2, None], 0, False),
        ([1, 1, 1], 0, False),  # The return has settled ties, or each has beaten the last.
        ([1, 1.2, 1.4], 0.5, True),
        ([1, 1.3, 1.6], 0.5, False),
    ],
)
def test_a_plateau_counts_from_the_last_gain(new_bests, min_delta, stops):
    assert bool(reason(new_bests=new_bests, stop_patience=2, stop_min_delta=min_delta)) == stops
    assert reason(new_bests=new_bests) is None
