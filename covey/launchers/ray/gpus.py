"""Claims the trainer's GPUs from a cluster, which knows nothing of what a driver uses."""

import contextlib
import os
from collections.abc import Iterator

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from covey import resources
from covey.errors import UsageError
from covey.launchers.ray import connection, credentials

_SECONDS_TO_CLAIM = 30.0


class _Claim:
    def names(self) -> list[str]:
        return [*map(str, ray.get_gpu_ids())]


@contextlib.contextmanager
def claimed(address: str | None, count: int) -> Iterator[None]:
    """Holds `count` of this host's GPUs, and shows only those to a TensorFlow that starts inside.

    Whoever has set `VISIBLE_GPUS`, such as Ray for a job that claims some, has chosen already.
    """
    if address is None or resources.VISIBLE_GPUS in os.environ or not resources.gpus():
        yield
        return
    with connection.connected(address, 0):
        here = ray.get_runtime_context().get_node_id()
        (offered,) = (x["Resources"].get("GPU", 0) for x in ray.nodes() if x["NodeID"] == here)
        if not offered:
            yield
            return
        strategy = NodeAffinitySchedulingStrategy(here, soft=False)
        claim = ray.remote(_Claim).options(num_cpus=0, num_gpus=count, scheduling_strategy=strategy)
        holder = claim.remote()
        try:
            with credentials.configured({resources.VISIBLE_GPUS: _names(holder, count, offered)}):
                yield
        finally:
            ray.kill(holder)


def _names(holder: "ray.actor.ActorHandle", count: int, offered: float) -> str:
    try:
        return ",".join(ray.get(holder.names.remote(), timeout=_SECONDS_TO_CLAIM))
    except ray.exceptions.RayError as error:
        raise UsageError(
            f"the trainer needs {count} of this host's {offered:.0f} GPUs, and the cluster has too "
            f"few free. Start it on another host, or on the CPU with {resources.VISIBLE_GPUS}=."
        ) from error
