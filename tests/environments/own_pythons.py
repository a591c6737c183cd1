"""The interpreters that `make` sets up for environments, and the files that run under them."""

import pytest

from tests.cli.commands import CHECKOUT

ELSEWHERE = CHECKOUT / "tests/environments/elsewhere"


def own_python(name):
    if not (folder := CHECKOUT / f".venv-env-{name}").joinpath(".installed").exists():
        pytest.skip(f"needs `make {folder.name}/.installed`")
    return str(folder / "bin/python")
