"""What the launchers of several processes need, checked without importing anything heavy."""

import importlib.metadata
import importlib.util
import json
import numbers
import shlex
import sys
import urllib.parse
from collections.abc import Sequence

from covey.errors import UsageError

_MOST_EXECUTORS = 10_000
_EXAMPLE = ("train", "mad4pg", "--env", "spread", "--launcher", "launchpad")


def require_executors(count: object) -> None:
    if not (isinstance(count, numbers.Integral) and 1 <= int(count) <= _MOST_EXECUTORS):
        raise UsageError(f"executors = {count!r}: it should be from 1 to {_MOST_EXECUTORS:,}.")


def require_launchpad(typed: Sequence[str] = _EXAMPLE) -> None:
    """`typed` are the command's arguments, from which the message makes commands that work."""
    if importlib.util.find_spec("launchpad"):
        return
    if sys.version_info < (3, 11):
        raise UsageError(f"Launchpad is not installed. Install it with:\n  {_install('')}")
    on_ray = [
        "ray" if (before, word) == ("--launcher", "launchpad") else word
        for before, word in zip(["", *typed], typed, strict=False)
    ]
    on_ray = ["--launcher=ray" if word == "--launcher=launchpad" else word for word in on_ray]
    raise UsageError(
        "Launchpad exists only for Python 3.10. Run the same nodes on Ray:\n"
        + ("" if importlib.util.find_spec("ray") else f"  {_install('[ray]')}\n")
        + f"  {shlex.join([sys.executable, '-m', 'covey', *on_ray])}\n"
        "Or set up Python 3.10:\n"
        "  python3.10 -m venv .venv-3.10\n"
        f"  {_install('', python='.venv-3.10/bin/python')}\n"
        f"  {shlex.join(['.venv-3.10/bin/covey', *typed])}\n"
        "In Covey's checkout, `make demo-launchpad` sets that up and runs an example."
    )


def require_ray() -> None:
    if not importlib.util.find_spec("ray"):
        raise UsageError(f"Ray is not installed. Install it with:\n  {_install('[ray]')}")


def _install(extra: str, python: str = sys.executable) -> str:
    """Returns the command that installs Covey from where this copy of it came."""
    words = [python, "-m", "pip", "install"]
    for distribution in importlib.metadata.distributions(name="covey"):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if origin.get("url", "").startswith("file://"):
            path = urllib.parse.unquote(origin["url"].removeprefix("file://"))
            editable = ["--editable"] if origin.get("dir_info", {}).get("editable") else []
            return shlex.join([*words, *editable, path + extra])
    return shlex.join([*words, f".{extra}"]) + "  # In Covey's checkout."
