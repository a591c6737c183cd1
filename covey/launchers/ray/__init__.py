"""Runs an experiment on Ray. The trainer and replay stay in this process, with the directory."""

import contextlib

from covey import tensorflow_memory
from covey.console import warn
from covey.experiments import tensorflow_setup
from covey.experiments.experiment import Experiment
from covey.experiments.plan import prepare
from covey.launchers import requirements
from covey.nodes import coordinator
from covey.nodes.deadline import stopping_in_time
from covey.nodes.stalls import trying_the_environment
from covey.nodes.trainer import Result


def run(experiment: Experiment, num_executors: int, address: str | None = None) -> Result:
    """Trains until the experiment's budget is spent.

    Args:
        experiment: what to train.
        num_executors: how many Ray actors collect.
        address: a cluster's "HOST:PORT", or "auto". It opens replay, which has no authentication,
            to the network. By default everything stays on this machine, closed to other users.

    Raises:
        UsageError: for bad input.
        NodeError: when an executor or the evaluator raises, stalls, or dies too often.
        NonFiniteError: for a NaN or an infinity. The last checkpoint and snapshots stay.
        KeyboardInterrupt: after Ctrl-C or SIGTERM, once the run is saved.
    """
    requirements.require_executors(num_executors)
    requirements.require_ray()
    requirements.require_processes(
        experiment.settings.repeatable, 0 if address else num_executors + 1
    )
    from covey.launchers.ray import connection, gpus

    if address is not None:
        connection.require_reachable(address)
    with gpus.claimed(address, tensorflow_setup.replicas_of(experiment)):
        return _run(experiment, num_executors, address)


def _run(experiment: Experiment, num_executors: int, address: str | None) -> Result:
    from covey.launchers.ray import actors, connection

    clustered = address is not None
    tensorflow_setup.configure_to_train(experiment)
    with trying_the_environment(experiment.settings.stall_seconds):
        plan = prepare(experiment)
    payload = plan.payload()
    payload.seal()
    with (
        tensorflow_memory.releasing_compiled_code(),
        connection.connected(address, num_executors) as host,
        stopping_in_time(plan.directory, plan.settings.stop_seconds) as deadline,
        coordinator.serve(plan, open_to_network=clustered) as served_at,
    ):
        replay = f"{host}:{served_at.rpartition(':')[2]}" if clustered else served_at
        if clustered:
            warn(
                f"replay at {replay} is open to the network, with no authentication. Any user of "
                "a host that reaches it can read replay, and replace the executors' weights."
            )
        with contextlib.closing(
            actors.Actors(payload, replay, num_executors, clustered)
        ) as workers:
            return coordinator.train(
                plan,
                served_at,
                num_executors,
                workers.supervise,
                lambda: deadline.requested.signal_number,
                deadline.extend,
            )
