import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

from benchmarks.tasks.irrigation import Irrigation
from benchmarks.tasks.restocking import Restocking
from benchmarks.tasks.trade import mean_return
from examples import feeder


@pytest.mark.parametrize("task", [Irrigation, Restocking])
def test_a_task_keeps_to_pettingzoo_and_its_rule_to_the_action_space(task):
    parallel_api_test(task())

    def checked(observation):
        action = task.rule(observation)
        assert task.control.contains(action)
        return action

    assert mean_return(task(), checked, episodes=5) > mean_return(task(), lambda _: 0, episodes=5)


def test_the_feeder_pays_its_rule_and_idle_batteries_what_is_known():
    assert mean_return(feeder.Feeder(), feeder.rule, 200) == pytest.approx(-1.87, abs=0.005)
    assert mean_return(feeder.Feeder(), lambda _: [0], 200) == pytest.approx(-5.40, abs=0.005)


def test_a_field_that_is_never_dry_yields_in_full_and_pays_for_the_overdrawn_well():
    # 50 mm and a third of the 75 mm of excess, at 2 euros, in each of 30 turns.
    assert mean_return(Irrigation(), lambda _: 50.0, 3) == pytest.approx(2400 - 30 * 75 * 2)


def test_an_order_is_on_sale_from_the_second_day_after_it_and_for_three_days():
    task = Restocking()
    task.reset(seed=0)
    task._litres[:] = 0
    task.rng = type("NoCustomers", (), {"poisson": staticmethod(np.zeros_like)})
    seen = [task.step(dict.fromkeys(task.agents, crates))[:2] for crates in (5, 0, 0, 0, 0)]
    assert [x["shop_0"][2:].tolist() for x, _ in seen] == (30 * np.eye(5, 4)[:, ::-1]).tolist()
    assert seen[0][1]["shop_0"] == pytest.approx(-30 * 0.9 - 1.5)
