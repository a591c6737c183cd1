"""Launchers wire an agent's parts into one process or many, and know no algorithm."""

import importlib
from types import ModuleType

LAUNCHERS = ("local", "launchpad", "ray")


def __dir__() -> list[str]:
    return sorted({*globals(), *LAUNCHERS})


def __getattr__(name: str) -> ModuleType:
    if name not in LAUNCHERS:
        raise AttributeError(f"module 'covey.launchers' has no attribute {name!r}")
    return importlib.import_module(f"covey.launchers.{name}")
