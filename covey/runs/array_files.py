"""Named arrays in uncompressed .npz files, with checksums and without pickles.

`np.savez` would pickle an object array, and cannot take an array that is named "file".
"""

import io
import zipfile
from pathlib import Path

import numpy as np

from covey.errors import writing
from covey.runs import atomic

Arrays = dict[str, np.ndarray]


def write_arrays(path: Path, arrays: Arrays) -> None:
    """Writes a file that `np.load` reads, and waits until it is on the disk."""
    with writing(path), path.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
    atomic.fsync(path)


def read_arrays(path: Path) -> Arrays:
    """Reads every array, each only after its checksum has matched."""
    with zipfile.ZipFile(path) as archive:
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(
                io.BytesIO(archive.read(name)), allow_pickle=False
            )
            for name in archive.namelist()
        }
