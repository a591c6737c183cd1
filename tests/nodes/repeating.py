"""Stops repeatable runs at chosen moments, and reads all that must not depend on those."""

import contextlib
import dataclasses
import itertools
import signal

import pytest

from benchmarks.repeatable import stored
from covey.environments import checks
from covey.evaluation import play
from covey.launchers import local
from covey.nodes import executor
from covey.nodes.interrupts import Interrupted
from covey.nodes.saver import Saver
from covey.runs.directory import RunDirectory


def repeatable(experiment, **settings):
    changed = dataclasses.replace(experiment.settings, repeatable=True, **settings)
    return dataclasses.replace(experiment, settings=changed)


@contextlib.contextmanager
def signalled(rounds, module=executor):
    """Sends a real SIGTERM in a round of the executor, or with `module=play` of the evaluator."""
    calls = itertools.count(1)

    def counting(*arguments):
        if next(calls) == 2 * rounds:
            signal.raise_signal(signal.SIGTERM)
        checks.require_finite(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "require_finite", counting)
        with pytest.raises(Interrupted) as stop:
            yield stop


def crashed(experiment):
    """Fails at its third row of training, after saves on the timer until its second."""
    directory, start = experiment.directory, Saver.start

    def start_until_it_has_trained(saver, save):
        if trained_rows() < 2:
            start(saver, save)
            saver.wait()

    def trained_rows():
        return len(RunDirectory(directory).metric_rows("trainer"))

    def failing(*arguments):
        if trained_rows() == 3:
            raise ZeroDivisionError
        checks.require_finite(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(executor, "require_finite", failing)
        patch.setattr(Saver, "start", start_until_it_has_trained)
        with pytest.raises(ZeroDivisionError):
            local.run(repeatable(experiment, checkpoint_seconds=1e-6))


def run_with_stops(experiment, *rounds):
    """Each stop comes so many rounds after the last, or at 0 in an evaluation. It saves often."""
    experiment = repeatable(dataclasses.replace(experiment, resume=True), checkpoint_seconds=0.05)
    for count in rounds:
        with signalled(count or 1, executor if count else play):
            local.run(experiment)
    return local.run(experiment)


def differences(first, second):
    first, second = stored(first), stored(second)
    assert first["trainer"] and first["evaluation"], "it is too short to show anything"
    return sorted(name for name in first | second if first.get(name) != second.get(name))
