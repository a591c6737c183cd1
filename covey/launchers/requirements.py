"""What the launchers of several processes need, checked without importing anything heavy."""

import importlib.metadata
import importlib.util
import numbers
import shlex
import sys
from collections.abc import Sequence

from covey import resources
from covey.errors import UsageError
from covey.extras import install_command

_MOST_EXECUTORS = 10_000
_BYTES_OF_NODE = 0.3e9  # What one takes besides the libraries, which they share.
_EXAMPLE = ("train", "mad4pg", "--env", "spread", "--launcher", "launchpad")


def require_executors(count: object) -> None:
    if not (isinstance(count, numbers.Integral) and 1 <= int(count) <= _MOST_EXECUTORS):
        raise UsageError(f"executors = {count!r}: it should be from 1 to {_MOST_EXECUTORS:,}.")


def require_processes(repeatable: bool, count: int) -> None:
    """Refuses what a run cannot do with so many more processes on this machine."""
    if repeatable:
        raise UsageError(
            "repeatable = true needs the local launcher: the timing of other processes would "
            "decide what is learned. Leave out one or the other."
        )
    limit = resources.shared_memory_limit()
    resources.require_memory(
        count * _BYTES_OF_NODE, "starting its nodes", "Lower --executors.", limit
    )


def require_launchpad(typed: Sequence[str] = _EXAMPLE) -> None:
    """`typed` are the command's arguments, from which the message makes commands that work."""
    if importlib.util.find_spec("launchpad"):
        return
    if sys.version_info < (3, 11):
        raise UsageError(f"Launchpad is not installed. Install it with:\n  {install_command()}")
    on_ray = [
        "ray" if (before, word) == ("--launcher", "launchpad") else word
        for before, word in zip(["", *typed], typed, strict=False)
    ]
    on_ray = ["--launcher=ray" if word == "--launcher=launchpad" else word for word in on_ray]
    raise UsageError(
        "Launchpad exists only for Python 3.10. Run the same nodes on Ray:\n"
        + ("" if importlib.util.find_spec("ray") else f"  {install_command('ray')}\n")
        + f"  {shlex.join([sys.executable, '-m', 'covey', *on_ray])}\n"
        "Or set up Python 3.10:\n"
        "  python3.10 -m venv .venv-3.10\n"
        f"  {install_command(python='.venv-3.10/bin/python')}\n"
        f"  {shlex.join(['.venv-3.10/bin/covey', *typed])}\n"
        "In Covey's checkout, `make demo-launchpad` sets that up and runs an example."
    )


def require_ray_for(address: str | None, launcher: str) -> None:
    if launcher == "ray":
        require_ray()
    elif address is not None:
        raise UsageError("--address names a Ray cluster, and needs --launcher ray.")


def require_ray() -> None:
    if not importlib.util.find_spec("ray"):
        raise UsageError(f"Ray is not installed. Install it with:\n  {install_command('ray')}")
