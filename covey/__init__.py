"""Covey: multi-agent reinforcement learning on TensorFlow, Sonnet, Acme and Reverb.

docs/api.md lists the public names. They load on first use, as TensorFlow takes seconds to import.
"""

import importlib
import os
from typing import Any

# TensorFlow reads these when it is first imported.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
# Otherwise its first operation, even one on the CPU, takes nearly all of every GPU's memory.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
# On a CPU this pass turns sums into slow windowed ones, and doubles the time to compile.
if "xla_disable_hlo_passes" not in (_flags := os.environ.get("XLA_FLAGS", "")):
    os.environ["XLA_FLAGS"] = f"{_flags} --xla_disable_hlo_passes=tree_reduction_rewriter".strip()

_HOMES = {
    "Callback": "covey.experiments.callbacks",
    "Experiment": "covey.experiments.experiment",
    "LiveRun": "covey.experiments.callbacks",
    "NodeError": "covey.errors",
    "NonFiniteError": "covey.errors",
    "RunSettings": "covey.experiments.experiment",
    "UsageError": "covey.errors",
    "attention_weights": "covey.attention",
    "evaluate": "covey.evaluation.snapshot_scores",
    "export": "covey.exporting.export",
    "load_experiment": "covey.experiments.files",
    "load_policy": "covey.evaluation.dict_policy",
    "tournament": "covey.evaluation.tournaments",
}
_PACKAGES = "agents", "launchers", "parts"
__all__ = sorted(_HOMES)  # noqa: PLE0605


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_PACKAGES})


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"covey.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'covey' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
