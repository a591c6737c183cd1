import functools
import operator

import pytest
from acme.utils import loggers

from covey.experiments.experiment import RunSettings
from covey.experiments.ranking import beats_best, rank
from covey.nodes.run_metrics import RunMetrics
from covey.runs.backups import Backups
from covey.runs.metrics import Metrics
from covey.runs.progress import Tally
from covey.runs.user_loggers import UserLoggers

EVALUATIONS = (9.0, 0.2), (1.0, 1.0), (2.0, 1.0), (5.0, 0.1)  # A return, and a rate of wins.


def evaluated(folder, best_by=None, factory=None):
    run_metrics = RunMetrics(Tally(), Metrics(folder, Backups(folder, print)), UserLoggers(factory))
    score = operator.itemgetter("mean_return")
    ranking = functools.partial(rank, best_by, score)
    beats = functools.partial(beats_best, RunSettings(best_by=best_by), score)
    for steps, (value, won) in enumerate(EVALUATIONS):
        episodes = {"mean_return": [value], "info/won": [won], "length": [1]}
        run_metrics.add_evaluation(steps, episodes, ranking, beats)
    return run_metrics.tally


@pytest.mark.parametrize(("best_by", "steps"), [(None, 0), ("info/won", 2), ("-info/won", 3)])
def test_a_chosen_measure_picks_the_best_and_the_return_settles_ties(best_by, steps, tmp_path):
    assert evaluated(tmp_path, best_by).best.steps == steps


def test_an_acme_logger_gets_the_rows_and_its_failure_costs_nothing(tmp_path, capsys):
    lines = []
    terminal = loggers.TerminalLogger(print_fn=lines.append)
    evaluated(tmp_path / "a", factory={"evaluation": terminal}.get)
    assert len(lines) == 4 and "Mean Return = 9.000" in lines[0]

    broken = loggers.TerminalLogger(print_fn=lambda line: 1 / 0)
    assert evaluated(tmp_path / "b", factory=lambda label: broken).latest.steps == 3
    assert capsys.readouterr().err.count("your logger of evaluation failed") == 1
