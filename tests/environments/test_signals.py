"""Costs and cells, from an environment's `info` to a step and an episode."""

import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

from covey.environments.profile import profile
from covey.environments.registry import EnvironmentSource
from covey.environments.signals import CELLS, COSTS, NO_CELL, cell_number
from covey.evaluation.play import play
from tests.environments import awkward


class Reporting(awkward.Plain):
    """Each agent's info is `report(its number, the time)`."""

    def __init__(self, report):
        super().__init__()
        self._report = report

    def info(self, agent):
        return self._report(int(agent[-1]), self.time)


class CostlyPendulum(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("Pendulum-v1"))

    def step(self, action):
        *outcome, info = super().step(action)
        return *outcome, info | {"cost": 0.5, "cell": 7}


def source(report):
    return EnvironmentSource(lambda: Reporting(report))


def first_extras(source):
    environment = source.make(2, seed=0)
    environment.reset()
    return environment.step(environment.spec.blank_actions(2)).extras


def episodes_of(report):
    environment = source(report).make(1, seed=0)
    return play(environment, lambda _: environment.spec.blank_actions(1), episodes=2)


@pytest.mark.parametrize("cost", [1, 1.0, True, np.True_, np.float64(1), np.ones(1), np.array(1)])
def test_a_bare_cost_is_called_cost(cost):
    costs = first_extras(source(lambda *_: {"cost": cost}))[COSTS]
    assert {name: x.tolist() for name, x in costs.items()} == {"cost": [1, 1]}


def test_the_teams_cost_is_the_mean_of_those_who_report_it():
    def report(agent, _):
        return {"cost": {"fuel": 2, "noise": 5} if agent else {"fuel": 4}}

    costs = first_extras(source(report))[COSTS]
    assert {name: x.tolist() for name, x in costs.items()} == {"fuel": [3, 3], "noise": [5, 5]}


@pytest.mark.parametrize("costs", [[1, 2], (1.0, 2.0), np.array([1, 2])])
def test_costs_in_a_sequence_are_numbered(costs):
    found = first_extras(source(lambda *_: {"cost": costs}))[COSTS]
    assert {name: x.tolist() for name, x in found.items()} == {"cost_0": [1, 1], "cost_1": [2, 2]}


@pytest.mark.parametrize("other", ["cheap", None, {"unit": "euro"}, [[1, 2], [3, 4]]])
def test_an_environment_may_use_the_key_for_something_else(other):
    assert first_extras(source(lambda *_: {"cost": other})) == {}


def test_a_single_agent_reports_in_the_same_way():
    extras = first_extras(EnvironmentSource(CostlyPendulum))
    assert extras[COSTS]["cost"].tolist() == [0.5, 0.5]
    assert extras[CELLS]["agent"].tolist() == [[7], [7]]


def test_an_episodes_cost_has_its_last_step_and_not_its_reset():
    assert episodes_of(lambda _, time: {"cost": time + 10})["cost/cost"] == [81, 81]


def test_a_cost_that_is_left_out_is_zero():
    episodes = episodes_of(lambda _, time: {"cost": {"rare": 2}} if time == 3 else {})
    assert episodes["cost/rare"] == [2, 2]


def test_each_agent_has_its_own_cell_or_none():
    extras = first_extras(source(lambda agent, time: {"cell": 40 + time} if agent else {}))
    assert extras[CELLS]["agent"].tolist() == [[NO_CELL, 41]] * 2


def test_a_cell_has_one_number_however_it_is_written():
    same = (3, -4), [3, -4], np.array([3, -4]), np.float32([3, -4]), (np.int8(3), -4.0)
    assert len(set(map(cell_number, same))) == 1
    others = (3, -4), (-4, 3), (3, -4, 0), (3.5, -4), "kitchen", 3, -1, None
    assert len(set(map(cell_number, others))) == len(others)


def test_a_named_cell_has_the_same_number_in_another_process():
    code = "from covey.environments.signals import cell_number; print(cell_number(('hall', 2)))"
    variables = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=variables)
    assert int(printed) == cell_number(("hall", 2))


def test_the_profile_knows_what_is_reported():
    rich = profile(source(lambda *_: {"cost": {"b": 0, "a": 0}, "cell": 0}), with_state=False)
    poor = profile(source(lambda *_: {}), with_state=False)
    assert (rich.costs, rich.has_cells) == (("a", "b"), True)
    assert (poor.costs, poor.has_cells) == ((), False)
