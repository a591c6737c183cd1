"""Says how to install Covey's optional parts."""

from __future__ import annotations

import shlex
import sys


def install_command(extra: str = "", python: str = sys.executable) -> str:
    package = f".[{extra}]" if extra else "."
    return shlex.join([python, "-m", "pip", "install", package]) + "  # In Covey's checkout."
