"""Refuses a run that cannot fit in the memory that it may use, before it allocates any."""

import collections
from collections.abc import Mapping, Sequence

from covey import resources
from covey.evaluation.play import MOST_BYTES_OBSERVED
from covey.replay.tables import TableSpec

_MOST_EVALUATED = 100  # Copies at once.
_COPIES_IN_PLAY = 8  # Of their observations, as those are worked out and read.


def require_room(tables: Sequence[TableSpec], num_copies: int, in_update: float = 0.0) -> None:
    """Raises `UsageError` unless the full tables, the rows on their way and the work all fit.

    `in_update` is the bytes of the tensors that an update makes, where they are known.
    """
    needs: collections.Counter[str] = collections.Counter()
    for table in tables:
        needs.update(table.memory_needed(num_copies))
    step_bytes = tables[0].layout.row_bytes / tables[0].steps_per_row
    in_play = min(_MOST_EVALUATED * step_bytes, MOST_BYTES_OBSERVED)
    needs.update({"evaluation_episodes and final_episodes": _COPIES_IN_PLAY * in_play})
    what = f"training on rows of {tables[0].layout.row_bytes:,} bytes"
    if in_update:
        needs.update({f"{tables[0].batch_setting} or the networks' layers": in_update})
    resources.require_memory(needs.total(), what, _remedy(needs), resources.memory_limit())


def _remedy(needs: Mapping[str, float]) -> str:
    """Names the largest needs, which together are most of the total."""
    largest = sorted(needs, key=needs.__getitem__, reverse=True)
    named = [x for x in largest if needs[x] >= needs[largest[0]] / 4]
    return f"Lower {', or '.join(f'{x} ({resources.gigabytes(needs[x])})' for x in named)}."
