"""From a loaded snapshot to a file's checked contents."""

import contextlib
import dataclasses
import importlib
import importlib.metadata
import logging
from collections.abc import Iterator
from typing import Any, cast

import tensorflow as tf

from covey.environments.conversion import Seat
from covey.errors import UsageError
from covey.exporting.check import Check
from covey.exporting.formats import MODULES, Format
from covey.exporting.graphs import FrozenGraph
from covey.exporting.independence import require_independent
from covey.exporting.rehearsal import Rehearsal
from covey.exporting.scores import Scores
from covey.replay.quiet import silenced
from covey.runs.signatures import Port, Signature
from covey.runs.snapshot_files import SnapshotDescription

_BATCH = "batch"  # Stands for the first axis in a shape.


def checked_file(
    rehearsal: Rehearsal, suffix: str, seat: Seat | None
) -> tuple[bytes, dict[str, Any]]:
    """Returns the contents, and their description with what the check found."""
    snapshot, sample = rehearsal.snapshot, rehearsal.sample
    with tf.device("CPU:0"):  # A GPU rounds otherwise.
        with _converting(suffix):
            kind = cast(Format, importlib.import_module(MODULES[suffix]))
            scores = Scores(snapshot, sample)
        if seat:
            require_independent(rehearsal, scores, seat)
        team, memory = snapshot.description.team, snapshot.initial_memory(1)
        signature = Signature(team, memory, sample, seat, kind.STAND_INS)
        description = _description(snapshot.description, signature)
        with _converting(suffix):
            contents = kind.convert(FrozenGraph(signature.function(snapshot.model)), description)
            runner = kind.load(contents)

        def run(inputs: dict[str, Any]) -> dict[str, Any]:
            with _explaining(suffix):
                return runner(inputs)

        return contents, description | {"check": Check(rehearsal, scores, signature, run).run()}


def _description(snapshot: SnapshotDescription, signature: Signature) -> dict[str, Any]:
    """Holds none of the environment's arguments, since the file will be handed on."""

    def described(port: Port) -> dict[str, Any]:
        return dataclasses.asdict(port) | {"path": [*port.path], "shape": [_BATCH, *port.shape]}

    seat, groups = signature.seat, snapshot.team.groups
    agents = (
        {seat.group_name: [seat.agent]} if seat else {k: [*x.agents] for k, x in groups.items()}
    )
    return {
        "covey": importlib.metadata.version("covey"),
        "steps": snapshot.steps,
        "agent": seat.agent if seat else None,
        "groups": agents,
        "turns": snapshot.team.turns,
        "sample": signature.sample,
        "inputs": [*map(described, signature.inputs)],
        "outputs": [*map(described, signature.outputs)],
    }


@contextlib.contextmanager
def _converting(suffix: str) -> Iterator[None]:
    """The converters log each pass, from Python and from C++, and dump a graph that fails."""
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        with silenced(), _explaining(suffix):
            yield
    finally:
        logging.disable(disabled)


@contextlib.contextmanager
def _explaining(suffix: str) -> Iterator[None]:
    try:
        yield
    except (UsageError, MemoryError):
        raise
    except Exception as error:  # The converters and the runtimes have no common type.
        reason = (str(error).strip() or repr(error)).splitlines()[0].rpartition("error: ")[2]
        raise UsageError(f"the policy does not convert to {suffix}: {reason}") from error
