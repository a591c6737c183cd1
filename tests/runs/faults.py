"""Real faults for the storage tests: a disk that takes no more, kill -9, and damage to files."""

import contextlib
import importlib
import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys
import traceback
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]

_FILE_CALLS = {
    *("open", "write", "flush", "fsync", "truncate", "close"),
    *("mkdir", "rename", "replace", "unlink", "rmdir"),
}


def _flip_a_bit(path, rng):
    """In text it hits a digit, which no parser notices."""
    data = bytearray(path.read_bytes())
    digits = [index for index, byte in enumerate(data) if byte in b"01234567"]
    is_text = path.suffix in (".json", ".toml", ".csv")
    data[rng.choice(digits) if is_text and digits else rng.integers(len(data))] ^= 1
    path.write_bytes(data)


# Each takes a file that is not empty, and a generator.
DAMAGES = {
    "removed": lambda path, rng: path.unlink(),
    "cut short": lambda path, rng: os.truncate(path, rng.integers(path.stat().st_size)),
    "zeroed": lambda path, rng: path.write_bytes(bytes(path.stat().st_size)),
    "flipped": _flip_a_bit,
}


@contextlib.contextmanager
def full_disk(room):
    """Makes the kernel refuse to let any file grow past `room` bytes."""
    previous = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, previous[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous)


def killed_at_every_moment(action, folder):
    """Runs `action(copy)` on copies of `folder`, killed before its first file call, its second...

    Returns the copies in that order. In the last one, `action` ran to its end.
    """
    copies = folder.with_name(f"{folder.name}-killed")
    # A fresh interpreter does the forking: this one may have TensorFlow's threads.
    command = [sys.executable, "-m", __name__, action.__module__, action.__name__, folder, copies]
    subprocess.run(command, cwd=CHECKOUT, check=True, timeout=300)
    return sorted(copies.iterdir())


def _run_until(call_number, action, folder):
    calls = itertools.count()

    def watch(frame, event, function):
        if event == "c_call" and function.__name__ in _FILE_CALLS and next(calls) == call_number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(watch)
    try:
        action(folder)
    except BaseException:
        sys.setprofile(None)
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _main(module, name, folder, copies):
    action = getattr(importlib.import_module(module), name)
    for call_number in range(2000):
        copy = shutil.copytree(folder, Path(copies, f"{call_number:04d}"))
        child = os.fork()
        if child == 0:
            _run_until(call_number, action, copy)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != -signal.SIGKILL:
            sys.exit(status)
    sys.exit(f"{name} never ended")


if __name__ == "__main__":
    _main(*sys.argv[1:])
