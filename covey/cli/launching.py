"""Where the runs of `covey sweep` and `covey tune` go, and how many at a time."""

import argparse
import contextlib
from collections.abc import Iterator

from covey import resources
from covey.cli.values import whole_number
from covey.errors import UsageError
from covey.launchers import requirements
from covey.sweeps.processes import LocalProcess, RayProcess
from covey.sweeps.scheduler import Start

_MOST_JOBS = 10_000
_BYTES_OF_RUN = 1.5e9  # TensorFlow, and a million small rows of replay.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs",
        type=whole_number,
        metavar="N",
        help="runs at a time (default: one a core, if they fit)",
    )
    parser.add_argument(
        "--launcher", choices=("local", "ray"), default="local", help="where the runs go"
    )
    parser.add_argument(
        "--address", metavar="HOST:PORT", help="a Ray cluster whose hosts share DIR, or auto"
    )


def check(options: argparse.Namespace) -> None:
    if options.jobs is not None and not 1 <= options.jobs <= _MOST_JOBS:
        raise UsageError(f"jobs = {options.jobs}: it should be from 1 to {_MOST_JOBS:,}.")
    requirements.require_ray_for(options.address, options.launcher)


@contextlib.contextmanager
def launcher(options: argparse.Namespace, runs: int) -> Iterator[tuple[int, Start]]:
    """Yields how many of the `runs` may go at a time, and what starts one."""
    fitting = int(resources.shared_memory_limit().size // _BYTES_OF_RUN)
    jobs = options.jobs or max(min(resources.cores(), fitting), 1)
    if options.launcher == "local":
        yield jobs, LocalProcess
        return
    import ray

    from covey.launchers.ray import connection

    if options.address is not None:
        connection.require_reachable(options.address)
    with connection.connected(options.address, min(jobs, runs)):
        if options.address is not None:
            jobs = options.jobs or max(int(ray.cluster_resources().get("CPU", 0)), 1)
        yield jobs, RayProcess
