import zipfile

import numpy as np
import pytest

from covey.runs.array_files import read_arrays, write_arrays

ARRAYS = {
    "file": np.arange(6, dtype=np.float32).reshape(2, 3).T,
    "view/present/agent": np.array([True, False]),
    "critic/w:0": np.array([np.nan, -np.inf, 1e-300]),
    "steps.npy": np.array(2**62),
    "nothing": np.zeros((0, 4), np.uint8),
}


def test_covey_and_numpy_read_back_names_shapes_dtypes_and_values(tmp_path):
    write_arrays(tmp_path / "a.npz", ARRAYS)
    ours = read_arrays(tmp_path / "a.npz")
    assert list(ours) == list(ARRAYS)
    with np.load(tmp_path / "a.npz") as numpys:
        for name, array in ARRAYS.items():
            np.testing.assert_array_equal(ours[name], array, strict=True)
            np.testing.assert_array_equal(numpys[name], array, strict=True)


def test_objects_are_neither_pickled_nor_unpickled(tmp_path):
    objects = np.array([{"a": 1}], object)
    with pytest.raises(ValueError, match="allow_pickle"):
        write_arrays(tmp_path / "ours.npz", {"objects": objects})
    np.savez(tmp_path / "theirs.npz", objects=objects)
    with pytest.raises(ValueError, match="allow_pickle"):
        read_arrays(tmp_path / "theirs.npz")


def test_one_changed_value_fails_the_checksum(tmp_path):
    path = tmp_path / "a.npz"
    write_arrays(path, {"weights": np.float32([1.5, 2.5])})
    path.write_bytes(path.read_bytes().replace(np.float32(2.5).tobytes(), np.float32(3).tobytes()))
    with pytest.raises(zipfile.BadZipFile, match="CRC"):
        read_arrays(path)
