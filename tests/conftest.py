"""The `--full` option, which adds the tests that are too many for every run."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests that are marked full")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only with --full, as in `make conformance`")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--full"):
        return
    for item in items:
        if item.get_closest_marker("full"):
            item.add_marker(pytest.mark.skip(reason="needs --full"))
