import contextlib

import pytest

from covey.replay import quiet
from covey.replay.writer import BlockWriter
from tests.replay.parts import drained_ids, items_in, numbered_rows, serving, table_spec


@pytest.mark.parametrize(
    ("block_size", "items", "rows"),
    [(1, [3, 3, 10, 10], [3, 3, 10, 10]), (4, [0, 0, 2, 3], [0, 0, 8, 10])],
)
def test_full_blocks_go_at_once_and_the_rest_with_a_flush(block_size, items, rows):
    spec = table_spec(block_size=block_size)
    seen = []
    with serving(spec) as client, contextlib.closing(BlockWriter(client, spec)) as writer:
        for ids in (range(3), [], range(3, 10)):
            writer.write(spec.layout.pack(numbered_rows(ids)))
            seen.append((items_in(client, spec.name), writer.rows_written))
        for _ in range(2):  # The second has nothing to send.
            writer.flush()
        seen.append((items_in(client, spec.name), writer.rows_written))
        assert drained_ids(client, spec) == list(range(10))
    assert seen == list(zip(items, rows, strict=True))


def test_padding_follows_the_real_rows_and_is_not_valid():
    spec = table_spec(block_size=4)
    with serving(spec) as client, contextlib.closing(BlockWriter(client, spec)) as writer:
        writer.write(spec.layout.pack(numbered_rows([7, 8])))
        writer.flush()
        (block,) = quiet.sample(client, spec.name, 1)
    rows = spec.layout.named(block)
    assert rows["id"].tolist() == [7, 8, 0, 0]
    assert rows["valid"].tolist() == [[True], [True], [False], [False]]
