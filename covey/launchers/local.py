"""Runs an experiment in one process, with a Reverb server that no other user or host can reach."""

from covey import tensorflow_memory
from covey.errors import refusing_exit
from covey.experiments import tensorflow_setup
from covey.experiments.experiment import Experiment
from covey.experiments.plan import Plan, prepare
from covey.nodes import single_process
from covey.nodes.deadline import stopping_in_time
from covey.nodes.stalls import trying_the_environment
from covey.nodes.trainer import Result
from covey.replay import reports, reverb_replay, server


@refusing_exit()
def run(experiment: Experiment) -> Result:
    """Trains until the experiment's budget is spent.

    Raises:
        UsageError: for bad input, before anything is written.
        NonFiniteError: for a NaN or an infinity. The last checkpoint and snapshots stay.
        KeyboardInterrupt: after Ctrl-C or SIGTERM, once the run is saved.
    """
    tensorflow_setup.configure_to_train(experiment)
    with tensorflow_memory.releasing_compiled_code():
        with trying_the_environment(experiment.settings.stall_seconds):
            plan = prepare(experiment)
        return _run(plan)


def _run(plan: Plan) -> Result:
    served = [reports.make_table(), *reverb_replay.make_tables(plan.tables)]
    with (
        stopping_in_time(plan.directory, plan.settings.stop_seconds) as deadline,
        server.serve(served) as address,
    ):
        return single_process.train(plan, address, deadline)
