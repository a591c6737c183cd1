"""Each agent's settings and builder. Importing an agent's module imports TensorFlow."""

import importlib
from types import ModuleType

from covey.agents.registry import AGENTS, PRESETS, own_name


def __dir__() -> list[str]:
    return sorted({*globals(), *(name.replace("-", "_") for name in AGENTS), *PRESETS})


def __getattr__(name: str) -> ModuleType:
    if own_name(name).replace("_", "-") not in AGENTS or "-" in name:
        raise AttributeError(f"module 'covey.agents' has no attribute {name!r}")
    return importlib.import_module(f"covey.agents.{own_name(name)}")
