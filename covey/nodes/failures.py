"""Carries a node's failure to the launcher."""

import sys
import traceback

from covey import resources
from covey.errors import NodeError, NonFiniteError, UsageError, WriteError
from covey.nodes.interrupts import Interrupted


def out_of_memory(error: BaseException) -> str | None:
    """Explains an allocation that failed, as one may that the estimates before a run missed."""
    tensorflow = sys.modules.get("tensorflow")
    kinds = MemoryError, tensorflow.errors.ResourceExhaustedError if tensorflow else MemoryError
    if not isinstance(error, kinds):
        return None
    detail = (str(getattr(error, "message", error)).strip() or repr(error)).splitlines()[-1]
    return (
        f"ran out of memory, within {resources.memory_limit()} or on its GPU ({detail[:200]}). "
        "Lower batch_size, rollouts, num_copies or replay_size."
    )


def portable(error: BaseException, node: str) -> BaseException:
    """Returns an exception that another process can unpickle, and that means the same there."""
    if isinstance(error, NodeError | Interrupted | WriteError):
        return error
    for explained in (UsageError, NonFiniteError):
        if isinstance(error, explained):
            return explained(str(error))
    if shortage := out_of_memory(error):
        return NodeError(f"{node} {shortage}")
    return NodeError(f"{node} failed:\n{''.join(traceback.format_exception(error)).rstrip()}")
