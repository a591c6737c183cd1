import numpy as np

from covey.replay.adders import make_record
from covey.replay.horizon import Horizon
from tests.environments.playing import make, play


def counted(horizon, length, count):
    """Returns the steps left before and after each step, and its discounts."""
    environment = make("spread", max_cycles=length)
    view, steps = play(environment, count)
    views, countdown = [view, *(step.view for step in steps)], Horizon(horizon)
    actions = environment.spec.blank_actions(1)
    records = [countdown.add(make_record(views[t], actions, steps[t], {})) for t in range(count)]
    return (
        [round(horizon * x.view.time_left[0]) for x in records],
        [round(horizon * x.reached.time_left[0]) for x in records],
        [np.unique([*x.discount["agent"][0], x.team_discount[0]]).item() for x in records],
    )


def test_values_end_at_the_time_limit_and_the_clock_starts_again():
    assert counted(3, length=3, count=5) == ([3, 2, 1, 3, 2], [2, 1, 0, 2, 1], [1, 1, 0, 1, 1])


def test_an_episode_that_outlasts_the_horizon_is_valued_to_its_end():
    assert counted(2, length=4, count=5) == ([2, 1, 0, 0, 2], [1, 0, 0, 0, 1], [1, 1, 1, 0, 1])
