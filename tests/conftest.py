"""What all tests share: TensorFlow's start-up, and `--full` for the tests that are too many."""

import shutil
import sys
from pathlib import Path

import pytest

import covey  # noqa: F401 - it quietens TensorFlow, if it comes first.


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests that are marked full")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only with --full, as in `make conformance`")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[x for x in items if x.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session", autouse=True)
def _logical_devices():
    """Replicas need several devices, which can be set up only before TensorFlow's first use."""
    if "tensorflow" in sys.modules:
        from covey.launchers import tensorflow_setup

        tensorflow_setup.configure(threads=1)


@pytest.fixture
def stored_run(tmp_path):
    """A copy of a finished run of mad4pg on spread, which costs no training."""
    return shutil.copytree(Path(__file__).parent / "stored" / "run", tmp_path / "stored")
