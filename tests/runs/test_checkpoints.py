import json
import math
import os

import numpy as np
import pytest

from covey.errors import UsageError
from covey.runs.checkpoints import Checkpoint, CheckpointStore
from tests.runs.faults import full_disk, killed_at_every_moment


def piece(ids):
    ids = np.array(ids, np.int64)
    return {"id": ids, "view/twice": np.stack([2 * ids, 2 * ids], axis=1)}


def save(folder, steps, *pieces, capacity=6):
    checkpoint = Checkpoint({"weights": np.full(3, steps, np.float32)}, {"steps": steps})
    CheckpointStore(folder).save(checkpoint, {"replay": map(piece, pieces)}, {"replay": capacity})


def load(folder):
    """Returns the step count and replay's ids, once it has seen that the other arrays agree."""
    store = CheckpointStore(folder)
    checkpoint = store.latest()
    if checkpoint is None:
        return None
    assert checkpoint.arrays["weights"].tolist() == [checkpoint.progress["steps"]] * 3
    ids = []
    for rows in store.replay("replay"):
        assert (rows["view/twice"] == 2 * rows["id"][:, None]).all()
        ids += rows["id"].tolist()
    return checkpoint.progress["steps"], ids


def save_second(folder):
    save(folder, 20, [4, 5], [6, 7, 8])


FIRST = (10, [0, 1, 2, 3])
SECOND = (20, [3, 4, 5, 6, 7, 8])


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "checkpoints", 10, [0, 1], [2, 3])
    return tmp_path / "checkpoints"


def test_a_new_run_has_no_checkpoint(tmp_path):
    store = CheckpointStore(tmp_path / "checkpoints")
    assert store.latest() is None
    assert list(store.replay("replay")) == []


def test_progress_keeps_big_integers_and_infinities(tmp_path):
    progress = {"rng": np.random.default_rng(0).bit_generator.state, "best": -math.inf, "x": None}
    CheckpointStore(tmp_path).save(Checkpoint({}, progress), {}, {})
    assert CheckpointStore(tmp_path).latest().progress == progress


def test_a_save_writes_only_new_rows_and_removes_what_has_left_the_table(folder):
    kept = (folder / "replay-000001-0001.npz").stat()
    save_second(folder)
    assert load(folder) == SECOND
    assert sorted(os.listdir(folder)) == [
        "checkpoint.json",
        "replay-000001-0001.npz",
        "replay-000002-0000.npz",
        "replay-000002-0001.npz",
        "state-000002.npz",
    ]
    assert (folder / "replay-000001-0001.npz").stat().st_mtime_ns == kept.st_mtime_ns


@pytest.mark.parametrize("seed", range(3))
def test_replay_is_the_newest_rows_as_the_capacity_changes(tmp_path, seed):
    rng = np.random.default_rng(seed)
    expected = []
    for steps in range(12):
        ids = np.arange(rng.integers(10)) + 100 * steps
        capacity = int(rng.integers(1, 20))
        save(tmp_path, steps, *np.array_split(ids, 3), capacity=capacity)
        expected = [*expected, *ids.tolist()][-capacity:]
        assert load(tmp_path) == (steps, expected)


def test_tables_are_kept_apart_and_dropped_with_their_capacity(tmp_path):
    store = CheckpointStore(tmp_path)

    def ids(table):
        return [rows["id"].tolist() for rows in store.replay(table)]

    store.save(Checkpoint({}, {}), {"a": [piece([1, 2])], "b": [piece([3, 4])]}, {"a": 5, "b": 1})
    assert (ids("a"), ids("b")) == ([[1, 2]], [[4]])
    store.save(Checkpoint({}, {}), {}, {"b": 5})
    assert (ids("a"), ids("b")) == ([], [[4]])


def test_a_kill_at_any_moment_leaves_one_whole_checkpoint_to_go_on_from(folder):
    copies = killed_at_every_moment(save_second, folder)
    found = [load(copy) for copy in copies]
    switch = found.index(SECOND)
    assert switch > 20
    assert found == [FIRST] * switch + [SECOND] * (len(found) - switch)
    for copy, (_, ids) in zip(copies, found, strict=True):
        save(copy, 30, [9], capacity=2)
        assert load(copy) == (30, [ids[-1], 9])
        assert len(os.listdir(copy)) == 4  # The manifest, the state and two segments.


def test_a_kill_during_the_first_save_leaves_it_whole_or_absent(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    found = [load(copy) for copy in killed_at_every_moment(save_second, tmp_path / "checkpoints")]
    switch = found.index((20, [4, 5, 6, 7, 8]))
    assert found == [None] * switch + [found[switch]] * (len(found) - switch)


@pytest.mark.parametrize("room", [0, 2000, 20_000], ids=["state", "replay", "manifest"])
def test_a_full_disk_leaves_the_previous_checkpoint_and_no_debris(folder, room):
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    checkpoint = Checkpoint({"weights": np.zeros(3)}, {"padding": "x" * 30_000})
    with pytest.raises(OSError, match="too large"), full_disk(room):
        CheckpointStore(folder).save(checkpoint, {"replay": [piece(range(200))]}, {"replay": 6})
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
    save_second(folder)
    assert load(folder) == SECOND


@pytest.mark.parametrize(
    ("new_rows", "message"),
    [
        ({"replay": [{"id": np.zeros(2), "other": np.zeros(3)}]}, "differ in length"),
        ({"unknown": [piece([1])]}, "no capacity"),
    ],
)
def test_rows_that_make_no_sense_are_refused(folder, new_rows, message):
    with pytest.raises(ValueError, match=message):
        CheckpointStore(folder).save(Checkpoint({}, {}), new_rows, {"replay": 6})
    assert load(folder) == FIRST


def flip_a_value(path):
    data = bytearray(path.read_bytes())
    data[data.index(b"\x93NUMPY") + 130] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("name", ["state-000001.npz", "replay-000001-0001.npz"])
@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (os.unlink, "is missing"),
        (lambda path: os.truncate(path, 100), "has 100 bytes"),
        (lambda path: path.write_bytes(bytes(path.stat().st_size)), "cannot be read"),
        (flip_a_value, "cannot be read"),
    ],
    ids=["deleted", "truncated", "zeroed", "flipped"],
)
def test_a_damaged_file_is_named(folder, name, damage, problem):
    damage(folder / name)
    with pytest.raises(UsageError, match=f"damaged: .*{name} {problem}"):
        load(folder)


@pytest.mark.parametrize("text", [b"", b'{"number": 1', b"[]", b'{"number": 1}', b"\xff\xfe\x00"])
def test_a_damaged_manifest_is_named_and_costs_no_files(folder, text):
    names = sorted(os.listdir(folder))
    (folder / "checkpoint.json").write_bytes(text)
    for action in (load, save_second):
        with pytest.raises(UsageError, match=r"checkpoint\.json is not a valid manifest"):
            action(folder)
    assert sorted(os.listdir(folder)) == names


def test_a_manifest_cannot_name_a_file_elsewhere(folder):
    manifest = json.loads((folder / "checkpoint.json").read_text())
    manifest["state"]["name"] = "../checkpoints/state-000001.npz"
    (folder / "checkpoint.json").write_text(json.dumps(manifest))
    with pytest.raises(UsageError, match="not a valid manifest"):
        load(folder)


def test_a_moved_folder_loads_and_saves_and_keeps_the_users_files(folder):
    moved = folder.rename(folder.with_name("else where"))
    (moved / "state-backup.npz").write_text("mine")
    assert load(moved) == FIRST
    save_second(moved)
    assert load(moved) == SECOND
    assert (moved / "state-backup.npz").read_text() == "mine"
