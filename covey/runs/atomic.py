"""Writes that a crash or a full disk cannot leave half done."""

import contextlib
import ctypes
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

_SCRATCH_SUFFIX = ".covey-scratch"
_DISPLACED_SUFFIX = ".covey-displaced"
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2
_EXCHANGE_REFUSED = {errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.EPERM}


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, contents: bytes) -> None:
    """Replaces the file at `path`. A reader sees all of the old contents or all of the new."""
    scratch = _scratch_beside(path)
    try:
        scratch.write_bytes(contents)
        fsync(scratch)
        scratch.replace(path)
    finally:
        _remove(scratch)
    fsync(path.parent)


@contextlib.contextmanager
def replacing_directory(path: Path) -> Iterator[Path]:
    """Yields an empty directory, which takes the place of `path` if the block succeeds."""
    make_directory(path.parent)
    scratch = _scratch_beside(path)
    scratch.mkdir()
    try:
        yield scratch
        for entry in [*scratch.rglob("*"), scratch]:
            fsync(entry)
        if not path.exists():
            scratch.rename(path)
        elif not _exchange(scratch, path):
            _replace_in_two_renames(scratch, path)
        fsync(path.parent)
    finally:
        _remove(scratch)


def append(path: Path, data: bytes) -> None:
    """Adds `data` to the end of a file in one write, or takes it back if it does not all fit."""
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            file.truncate(size)
            raise


def clean_up(folder: Path) -> None:
    """Undoes the writes in `folder` that a kill cut short. Only its owner may call this."""
    for scratch in folder.glob(f".*{_SCRATCH_SUFFIX}"):
        _remove(scratch)
    for displaced in folder.glob(f".*{_DISPLACED_SUFFIX}"):
        _restore_or_discard(displaced, folder / displaced.name[1 : -len(_DISPLACED_SUFFIX)])


def make_directory(path: Path, private: bool = False) -> None:
    """Makes a directory, if it is missing, so that it outlasts a power cut."""
    if not path.is_dir():
        path.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        fsync(path.parent)


def fsync(path: Path) -> None:
    """Waits until a file's bytes, or a directory's list of names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a directory.
            raise
    finally:
        os.close(descriptor)


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}{_SCRATCH_SUFFIX}")


def _exchange(first: Path, second: Path) -> bool:
    """Swaps two names in one step. Returns False where the system has no way to."""
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:
        return False
    if renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0:
        return True
    code = ctypes.get_errno()
    if code in _EXCHANGE_REFUSED:
        return False
    raise OSError(code, os.strerror(code), str(second))


def _replace_in_two_renames(scratch: Path, path: Path) -> None:
    """A kill between the renames leaves the old directory aside, and `clean_up` puts it back."""
    displaced = path.with_name(f".{path.name}{_DISPLACED_SUFFIX}")
    _remove(displaced)
    path.rename(displaced)
    try:
        scratch.rename(path)
    finally:
        _restore_or_discard(displaced, path)


def _restore_or_discard(displaced: Path, path: Path) -> None:
    if path.exists():
        _remove(displaced)
    else:
        displaced.rename(path)


def _remove(path: Path) -> None:
    """Never raises: that would hide the failure that is being cleaned up after."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(OSError):
            path.unlink()
