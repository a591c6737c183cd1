from tests.replay.parts import drained_ids, serving, table_spec, write


def test_capacity_counts_rows_and_a_full_journal_never_blocks_a_writer():
    spec = table_spec(capacity=10, block_size=4)
    with serving(spec) as replay:
        write(replay, spec, range(40))
        assert replay.size(spec.name) == 3
        assert drained_ids(replay, spec) == list(range(28, 40))


def test_named_tables_share_a_server_and_no_rows():
    first, second = table_spec(name="first"), table_spec(name="second", block_size=1)
    with serving(first, second) as replay:
        write(replay, first, [1, 2])
        write(replay, second, [3])
        assert (drained_ids(replay, first), drained_ids(replay, second)) == ([1, 2], [3])
