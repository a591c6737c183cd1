"""Runs an experiment as a Launchpad program. Launchpad exists only for Python 3.10."""

import threading
import weakref
from typing import TYPE_CHECKING

from covey.errors import UsageError
from covey.experiments import tensorflow_setup
from covey.experiments.experiment import Experiment
from covey.experiments.plan import prepare
from covey.launchers import requirements
from covey.launchers.launchpad.rendezvous import Rendezvous
from covey.nodes import names
from covey.nodes.stalls import trying_the_environment
from covey.nodes.trainer import Result

if TYPE_CHECKING:
    import launchpad as lp

_rendezvous: "weakref.WeakKeyDictionary[lp.Program, Rendezvous]" = weakref.WeakKeyDictionary()


def make_program(experiment: Experiment, num_executors: int) -> "lp.Program":
    """Returns a program with the groups "trainer", "executor" and "evaluator".

    Add nodes as you like, and launch it once, from this process, as `local_mp` or `local_mt`. It
    stops itself when the run ends. No node opens a Courier port.

    Raises:
        UsageError: for bad input, before anything is written.
    """
    return _program(experiment, num_executors, supervised=False)


def result(program: "lp.Program") -> Result:
    """Returns how the run of a launched program ended, or raises as `run` does.

    Call it after `lp.launch(program).wait()`, which returns normally even if a process has failed.
    """
    from covey.launchers.launchpad.nodes import died

    if program not in _rendezvous:
        raise UsageError("this program did not come from make_program.")
    rendezvous = _rendezvous[program]
    if (outcome := rendezvous.outcome()) is None:
        if rendezvous.has_died(names.TRAINER):
            raise died(names.TRAINER)
        raise UsageError("the run has not ended. First call lp.launch(program).wait().")
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def run(experiment: Experiment, num_executors: int) -> Result:
    """Launches the program as processes, and waits until the experiment's budget is spent.

    Raises:
        UsageError: for bad input.
        NodeError: when a node raises, stalls or dies.
        NonFiniteError: for a NaN or an infinity. The last checkpoint and snapshots stay.
        KeyboardInterrupt: after Ctrl-C or SIGTERM, once the run is saved.
    """
    if threading.current_thread() is not threading.main_thread():
        raise UsageError("Launchpad can launch only from the main thread.")
    program = _program(experiment, num_executors, supervised=True)
    from covey.launchers.launchpad.supervisor import supervise

    try:
        supervise(program, _rendezvous[program], num_executors)
        return result(program)
    finally:
        _rendezvous[program].remove()


def _program(experiment: Experiment, num_executors: int, supervised: bool) -> "lp.Program":
    requirements.require_executors(num_executors)
    requirements.require_launchpad()
    requirements.require_processes(experiment.settings.repeatable, (num_executors + 2) * supervised)
    import launchpad as lp

    from covey.launchers.launchpad.nodes import Nodes

    if not supervised:  # Its nodes may be threads of this process.
        tensorflow_setup.configure_to_train(experiment)
    with trying_the_environment(experiment.settings.stall_seconds):
        payload = prepare(experiment).payload(for_trainer=True)
    if supervised:
        payload.seal()
    stop_program = None if supervised else lp.make_program_stopper("local_mp")
    nodes = Nodes(payload, num_executors, Rendezvous(), stop_program)
    program = lp.Program("covey")
    program.add_node(lp.PyNode(nodes.trainer), "trainer")
    for index in range(num_executors):
        program.add_node(lp.PyNode(nodes.worker, index), "executor")
    program.add_node(lp.PyNode(nodes.worker, num_executors), "evaluator")
    _rendezvous[program] = nodes.rendezvous
    return program
