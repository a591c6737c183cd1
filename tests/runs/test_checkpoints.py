import json
import math
import os
import stat

import numpy as np
import pytest

from covey.errors import UsageError
from covey.runs import checksums
from covey.runs.backups import Backups
from covey.runs.checkpoints import Checkpoint, CheckpointStore
from tests.runs.faults import DAMAGES, full_disk, killed_at_every_moment


def piece(ids):
    ids = np.array(ids, np.int64)
    return {"id": ids, "view/twice": np.stack([2 * ids, 2 * ids], axis=1)}


def save(folder, steps, *pieces, capacity=6):
    checkpoint = Checkpoint({"weights": np.full(3, steps, np.float32)}, {"steps": steps})
    CheckpointStore(folder).save(checkpoint, {"replay": map(piece, pieces)}, {"replay": capacity})


def load(folder):
    """Returns the step count and replay's ids, once it has seen that the other arrays agree."""
    store = CheckpointStore(folder)
    checkpoint = store.recover()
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


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def go_on(folder):
    """Does what a resumed run does. Returns what it would tell the user."""
    store, told = CheckpointStore(folder), []
    store.recover()
    told += store.damage
    store.go_back(Backups(folder.parent, told.append))
    return " ".join(told)


def test_a_save_writes_only_new_rows_and_keeps_one_earlier_checkpoint(folder):
    kept = (folder / "replay-000001-0001.npz").stat()
    save_second(folder)
    assert load(folder) == SECOND
    save(folder, 30, [9])
    assert sorted(os.listdir(folder)) == [
        *("checkpoint-000002.json", "checkpoint-000003.json", "checkpoint.json"),
        *("replay-000001-0001.npz", "replay-000002-0000.npz", "replay-000002-0001.npz"),
        *("replay-000003-0000.npz", "state-000002.npz", "state-000003.npz"),
    ]
    assert (folder / "replay-000001-0001.npz").stat().st_mtime_ns == kept.st_mtime_ns


def test_only_the_owner_can_read_replay_and_weights(folder):
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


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
        assert go_on(copy) == ""
        save(copy, 30, [9], capacity=2)
        assert load(copy) == (30, [ids[-1], 9])
        save(copy, 40, capacity=2)
        assert len(os.listdir(copy)) == 7  # Three manifests, two states and two segments.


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


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("checkpoint.json", SECOND),
        ("checkpoint-000002.json", SECOND),
        ("state-000002.npz", FIRST),
        ("replay-000002-0001.npz", FIRST),
    ],
)
def test_a_damaged_file_is_named_and_the_newest_whole_checkpoint_serves(
    folder, name, expected, damage
):
    save_second(folder)
    damage(folder / name, np.random.default_rng(0))
    before = contents(folder)
    assert load(folder) == expected and contents(folder) == before
    told = go_on(folder)
    assert name in told or name not in before  # No other file tells of a numbered manifest.
    arrays = {data for name, data in before.items() if name.endswith(".npz")}
    assert arrays <= {path.read_bytes() for path in folder.parent.rglob("*.npz")}
    assert go_on(folder) == "" and load(folder) == expected
    save(folder, 30, [9], capacity=2)
    assert load(folder) == (30, [expected[1][-1], 9])


def test_arrays_that_have_lost_both_manifests_are_kept(folder):
    save_second(folder)
    state = (folder / "state-000002.npz").read_bytes()
    for name in ("checkpoint.json", "checkpoint-000002.json"):
        (folder / name).unlink()
    with pytest.raises(UsageError, match=r"checkpoint\.json is missing"):
        CheckpointStore(folder).latest()  # Older weights must not pass for the newest.
    assert "state-000002.npz" in go_on(folder) and load(folder) == FIRST
    assert (folder.parent / "backups/1/state-000002.npz").read_bytes() == state


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
@pytest.mark.parametrize("pattern", ["replay-000001-0001.npz", "state-*", "checkpoint*"])
def test_damage_to_both_checkpoints_is_named_and_costs_no_files(folder, pattern, damage):
    save_second(folder)
    for path in folder.glob(pattern):
        damage(path, np.random.default_rng(0))
    before = contents(folder)
    for action in (load, go_on, save_second):
        with pytest.raises(UsageError, match=f"damaged: .*{pattern.strip('*')}"):
            action(folder)
    assert contents(folder) == before


def test_one_state_does_not_pass_for_another_of_its_size(folder):
    save_second(folder)
    (folder / "state-000002.npz").write_bytes((folder / "state-000001.npz").read_bytes())
    assert load(folder) == FIRST


@pytest.mark.parametrize("lost", ["replay-000001-0000.npz", "*"])
def test_files_that_are_lost_during_a_run_spoil_no_later_checkpoint(folder, lost):
    store = CheckpointStore(folder)
    store.recover()
    for path in folder.glob(lost):
        path.unlink()
    checkpoint = Checkpoint({"weights": np.full(3, 20)}, {"steps": 20})
    store.save(checkpoint, {"replay": [piece([4])]}, {"replay": 6})
    assert "replay-000001-0000.npz is missing. New ones lack its 2 rows" in store.damage[0]
    assert load(folder) == (20, [4] if lost == "*" else [2, 3, 4])


@pytest.mark.parametrize("text", [b"", b'{"number": 1', b"[]", b'{"number": 1}', b"\xff\xfe\x00"])
def test_what_is_no_manifest_is_named(folder, text):
    for path in folder.glob("*.json"):
        path.write_bytes(text)
    with pytest.raises(UsageError, match=r"checkpoint\.json is not a valid manifest"):
        load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state": {"name": "../checkpoints/state-000001.npz", "size": 1}}, "not a valid manifest"),
        ({"format_version": 99}, "Upgrade Covey"),
    ],
)
def test_a_manifest_that_cannot_be_followed(folder, change, message):
    for path in folder.glob("*.json"):
        manifest = checksums.verified(json.loads(path.read_text()))
        path.write_text(json.dumps(checksums.added_to(manifest | change)))
    with pytest.raises(UsageError, match=message):
        load(folder)


def test_a_moved_folder_loads_and_saves_and_keeps_the_users_files(folder):
    moved = folder.rename(folder.with_name("else where"))
    (moved / "state-backup.npz").write_text("mine")
    assert load(moved) == FIRST
    save_second(moved)
    assert load(moved) == SECOND
    assert (moved / "state-backup.npz").read_text() == "mine"
