"""Stops an install that cannot work before pip downloads anything. See pyproject.toml."""

import platform
import sys

import setuptools

python = platform.python_version()
system = f"{platform.system()} {platform.machine()}"
if not python.startswith(("3.10.", "3.11.")) or system != "Linux x86_64":
    sys.exit(
        "Covey needs Python 3.10 or 3.11 on Linux x86-64, because Reverb is built for nothing "
        f"newer and for no other platform. This is Python {python} on {system}. On Linux x86-64, "
        "`uv tool install --python 3.11 --with pip .` fetches the Python too."
    )

setuptools.setup()
